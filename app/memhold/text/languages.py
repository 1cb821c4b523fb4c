"""Tells a text's language from its stop words. They are given folded, as the tokeniser has them."""

from collections.abc import Sequence, Set

from memhold.text import english
from memhold.text.dictionary import is_word

_LISTS = {
    "de": """aber alle als am an auch auf aus bei beim bin bis da damit dann das dass dem den denn
        der des die dies diese diesem diesen dieser dieses doch du durch ein eine einem einen einer
        eines er es fur gegen gibt habe haben hat hatte hatten ich ihr ihre ihren im in ins ist kann
        kein keine konnen man mein meine mich mir mit muss mussen nach nicht noch nur ob oder ohne
        schon sein seine seit sich sie sind so soll sollen uber um und uns unser unsere unserem
        unseren unserer unter vom von vor wann war waren warum was welche welchem welchen welcher
        welches wem wen wenn wer werden wie wieso wir wird wo wofur woher wohin wurde wurden zu zum
        zur zwischen""",
    "fr": """a ai au aussi aux avait avec avez avons c ce ces cet cette chez combien comment d dans
        de depuis des doit donc dont du elle elles en entre est et etaient etait ete etre faut il
        ils j je l la laquelle le lequel les leur leurs lui m ma mais me mes mon n ne nos notre nous
        on ont ou par pas peut pour pourquoi qu quand que quel quelle quelles quels qui quoi s sa
        sans se ses son sont sous suis sur t tu un une vers vos votre vous y""",
    "es": """a al como con cual cuales cuando cuanta cuantas cuanto cuantos de del desde donde el
        ella ellos en entre era es esa ese eso esta estan estas este esto estos fue fueron ha han
        hasta hay hemos la las le les lo los mas me mi mis muy no nos nuestra nuestras nuestro
        nuestros o para pero por porque puede que quien quienes se ser si sin sobre son su sus
        tambien tenemos tiene tienen un una unas unos y ya yo""",
    "it": """a abbiamo agli ai al all alla alle allo anche c che chi ci come con cosa d da dai dal
        dall dalla degli dei del dell della delle dello di dove e ed era gli ha hanno ho i il in l
        la le lo ma mi mia mio negli nei nel nell nella nelle noi non nostra nostre nostri nostro o
        per perche piu puo qual quale quali quando quanti quanto quella quello questa queste questi
        questo se si sono stata stato su sua sui sul sull sulla sulle suo tra un una uno viene""",
    "pt": """a ao aos as ate com como da das de do dos e ela ele eles em entre era essa esse esta
        estao este eu foi foram ha isso isto ja mais mas meu minha na nao nas no nos nossa nossas
        nosso nossos o onde os ou para pela pelo pode por porque quais qual quando quantas quanto
        quantos que quem sao se sem ser seu sobre sua tambem tem temos um uma""",
    "nl": """aan al als ben bij dan dat de deze die dit door een en er geen had hebben heeft het
        hij hoe hoeveel hun ik in is je kan kunnen maar met mijn moet moeten na naar niet nog of om
        ons onze ook op over te tot uit van voor waar waarom wanneer waren was wat we welk welke
        werd werden wie wij worden wordt ze zij zijn zou""",
    "sv": """alla ar att av blev blir de dem den denna deras dessa det detta du efter eller en ett
        finns for fran hade han har hon hur i inte jag kan man med men min mot nar och om oss pa sig
        sin ska skulle som till under upp ut vad var vara varfor vart vem vi vid vilka vilken
        vilket""",
    "da": """af at av ble blev blir bliver de dem den denne der det dette du efter eller en er et
        etter for fra han har hun hva hvad hvem hvilke hvilken hvilket hvor hvordan hvorfor hvornar
        i ikke jeg kan med men nar og om pa seg sig skal som til var ved vi vores""",
    "pl": """a aby ale byc byl byla bylo co czy dla dlaczego do gdzie i ile jak jaka jaki jakie jest
        juz kiedy kto ktora ktore ktory lub ma mamy na nasz nasza nasze nie o od oraz po przez przy
        sa sie ta tak te tego ten to w z za ze""",
    "ru": """а без бы был была были было быть в вам вас во все вы где да для до его ее если есть
        еще же за зачем и из или их к как какая какие каким какое какои каком какую когда которые
        которыи кто куда ли мне можно мои мы на над нам нас наш наша наше нашеи наши не нет но о об
        он она они оно от по под почему при про с сколько со так также там то тоже у уже чем через
        что чтобы эта эти это этои этом этот я""",
}
# "da" is Danish and Norwegian together.
STOP_WORDS = {language: frozenset(words.split()) for language, words in _LISTS.items()}
ANY_STOP_WORD = frozenset[str]().union(*STOP_WORDS.values())

# In English these are words, names or abbreviations, so they show no language.
_AMBIGUOUS = english.STOP_WORDS | frozenset(
    """
    af ai al ar ate au aux av ben bin bis ble c chi ci co com come comment d da dal dan das dat del
    dell dem den des dies dit don dont door dos du e ed ele ella em era es eu fra ha han hat hay ho
    hon hun im ins j ja jest l lo m ma man mas med men met mi mia min mir mit mon mot n na ne non o
    ob od om ons op os oss pa par para per po sa sans se sem ser ses si sig sin som son su sue
    ta te tem ten til till tot tu um ut van var vi vid von w war wen y ya yo z za ze
    """.split()  # noqa: SIM905
)


def language_of(words: Sequence[str], *, names: Set[str] = frozenset()) -> str | None:
    """Given a text's folded words. None if its stop words, less any `names`, do not tell."""
    distinct = set(words)
    ours = distinct & english.STOP_WORDS
    if telling := (distinct & ANY_STOP_WORD) - _AMBIGUOUS - names:
        possible = [language for language, stop in STOP_WORDS.items() if telling & stop]
        language = max(possible, key=lambda each: len(distinct & STOP_WORDS[each]))
        signs = len(telling & STOP_WORDS[language])
        # One sign among English words is chance, as in "die casting".
        is_chance = signs == 1 and all(map(is_word, distinct))
        if signs > len(ours - STOP_WORDS[language]) and not is_chance:
            return language
    return "en" if ours - ANY_STOP_WORD else None


def looks_english(words: Sequence[str]) -> bool:
    """Also judges a text without stop words, by whether half its longer words are English."""
    if language := language_of(words):
        return language == "en"
    spelt = [word for word in words if len(word) > 3 and word.isalpha()]
    return 2 * sum(map(is_word, spelt)) >= len(spelt)
