"""What the tokeniser knows of English."""

import re
import threading

import Stemmer

STOP_WORDS = frozenset(
    """
    a about above after again against all am an and any are as at be because been before being
    below between both but by can did do does doing down during each few for from further had has
    have having he her here hers herself him himself his how i if in into is it its itself just me
    more most my myself no nor not now of off on once only or other our ours ourselves out over own
    s same she should so some such t than that the their theirs them themselves then there these
    they this those through to too under until up very was we were what when where which while who
    whom why will with you your yours yourself yourselves
    also cannot could might shall would
    """.split()  # noqa: SIM905
)

# In each of these phrases the last word only frames a question. Notes seldom have it, so it would
# count as rare, and so as telling.
_FRAME = re.compile(
    r"""\b(?: how\ (many|much|long|often|far|big|large|soon)
          | (?:ha(?:ve|s)|did)\ \w+\ (ever)
          | (?:did|have)\ (?:i|we|you)\ (say|said|mention|mentioned|tell|told)
          | (?:can|could|would|do|did)\ you\ (?:please\ )?
            (tell|help|suggest|recommend|remind|remember|recall|explain|know|think|give|show)
          | (?:what|which)\ (kinds?|types?|sorts?)(?=\ of)
          | (?:do|does|did|should)\ (?:\w+\ ){1,3}?(use|get|need|want)
          | (notes?)(?=\ (?:from|about)\b)
          | (please)
        )(?![\w-]|\.\w)""",
    re.IGNORECASE | re.VERBOSE,
)

# Forms that a suffix stemmer cannot join to their word. Those that are as often another word
# (bit, left, rose) are left out.
_IRREGULAR = """
    arise:arose:arisen become:became begin:began:begun bend:bent bite:bitten bleed:bled
    blow:blew:blown break:broke:broken bring:brought build:built burn:burnt buy:bought catch:caught
    choose:chose:chosen come:came deal:dealt dig:dug draw:drew:drawn dream:dreamt drink:drank:drunk
    drive:drove:driven eat:ate:eaten fall:fell:fallen feed:fed feel:felt fight:fought find:found
    flee:fled fly:flew:flown forbid:forbade:forbidden forget:forgot:forgotten
    forgive:forgave:forgiven freeze:froze:frozen get:got:gotten give:gave:given go:went:gone:goes
    grow:grew:grown hang:hung hear:heard hide:hid:hidden hold:held keep:kept know:knew:known
    lead:led learn:learnt lend:lent lose:lost make:made mean:meant meet:met overcome:overcame
    override:overrode:overridden overwrite:overwrote:overwritten pay:paid rebuild:rebuilt
    rerun:reran rewrite:rewrote:rewritten ride:rode:ridden rise:risen run:ran say:said see:saw:seen
    seek:sought sell:sold send:sent shake:shook:shaken shoot:shot show:shown shrink:shrank:shrunk
    sing:sang:sung sink:sank:sunk sit:sat sleep:slept speak:spoke:spoken spend:spent spin:spun
    stand:stood steal:stole:stolen stick:stuck strike:struck swim:swam:swum take:took:taken
    teach:taught tell:told think:thought throw:threw:thrown understand:understood wake:woke:woken
    wear:wore:worn withdraw:withdrew:withdrawn write:wrote:written
    analysis:analyses child:children criterion:criteria foot:feet index:indices knife:knives
    man:men matrix:matrices mouse:mice shelf:shelves tooth:teeth vertex:vertices
    wife:wives win:won woman:women
"""
_BASE_FORMS = {
    form: base for base, *forms in (row.split(":") for row in _IRREGULAR.split()) for form in forms
}


class _PerThread(threading.local):
    """A stemmer keeps state while it works, so threads cannot share one."""

    def __init__(self) -> None:
        self.stemmer = Stemmer.Stemmer("english", 0)


_thread = _PerThread()


def framing_words(query: str) -> set[str]:
    """As they are written."""
    return {frame[frame.lastindex or 0] for frame in _FRAME.finditer(query)}


def stem(word: str) -> str:
    return str(_thread.stemmer.stemWord(_BASE_FORMS.get(word, word)))
