"""Store and search times beside mcp-memory-service, which is installed under .peers/ if need be.

Run it on an idle machine, and trust the ratios rather than the times.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Annotated, TypeVar

import typer

from benchmarks import BenchmarkError, locomo, notes, peer
from benchmarks.client import Client
from benchmarks.metrics import distinct
from benchmarks.report import JsonOption, Table, announce, publish, run_command
from benchmarks.server import local_server

CLIENTS = 16
WARM_UP_QUERIES = 2 * CLIENTS
CROWD_QUERIES = 16 * CLIENTS
CROWD_TURNS = 2
# After each of its calls, the peer's model keeps a core spinning for about 45 ms.
PAUSE_SECONDS = 0.06

T = TypeVar("T")

app = typer.Typer(add_completion=False)


@dataclass(frozen=True, kw_only=True)
class Workload:
    """`questions` map to the memories that answer them.

    No timed query repeats, so no cache helps.
    """

    name: str
    memories: list[str]
    questions: dict[str, set[str]]
    other_queries: list[str]


@dataclass(frozen=True, kw_only=True)
class Contestant:
    """`search` gives the reply as text in which each hit's content stands word for word."""

    name: str
    store: Callable[[Client, int, str], object]
    search: Callable[[Client, str], str]
    ask: Callable[[Client, str], object]


def _store_in_memhold(client: Client, number: int, text: str) -> None:
    if client.call("store_memory", category="notes", slug=f"n{number}", content=text).get("id"):
        return
    raise BenchmarkError(f"memhold did not store memory {number}")


def _search_memhold(client: Client, query: str) -> str:
    hits = client.call("search_memory", query=query, limit=10)["results"]
    return "\n".join(hit["content"] for hit in hits)


def _store_in_peer(client: Client, number: int, text: str) -> None:
    if "success" not in (reply := client.blocks("memory_store", content=text)[0]).lower():
        raise BenchmarkError(f"{peer.NAME} did not store memory {number}: {reply}")


def _search_peer(client: Client, query: str) -> str:
    reply = client.blocks("memory_search", query=query, mode="hybrid", limit=10)[0]
    if reply.startswith("Error"):
        raise BenchmarkError(f"{peer.NAME} failed to search: {reply}")
    return reply


MEMHOLD = Contestant(
    name="memhold",
    store=_store_in_memhold,
    search=_search_memhold,
    ask=lambda client, query: client.call("recall", query=query),
)
PEER = Contestant(
    name=peer.NAME,
    store=_store_in_peer,
    search=_search_peer,
    ask=_search_peer,
)


@app.command(help=__doc__)
def main(
    locomo_path: Annotated[
        Path | None,
        typer.Option(
            "--locomo",
            exists=True,
            dir_okay=False,
            help="Store this LoCoMo file's first conversation, turn by turn, not the team notes.",
        ),
    ] = None,
    runs: Annotated[int, typer.Option(min=1)] = 3,
    pause: Annotated[float, typer.Option(min=0, help="Seconds before each call.")] = PAUSE_SECONDS,
    json_path: JsonOption = None,
) -> None:
    workload = locomo_workload(locomo_path) if locomo_path else notes_workload()
    peer.install()
    ours, theirs = [], []
    for run in range(runs):
        announce(f"Run {run + 1} of {runs}")
        with (
            local_server() as server,
            server.create_tenant().client as own,
            peer.running() as other,
        ):
            clients = {MEMHOLD: own, PEER: other}
            figures = measure(clients, workload, pause=pause, settle=server.wait_until_linked)
        ours.append(figures[MEMHOLD])
        theirs.append(figures[PEER])
    method = (
        f"{workload.name}: {len(workload.memories)} memories, then {len(workload.questions)} "
        f"questions by one client, with the two servers' calls interleaved and {1000 * pause:.0f} "
        f"ms apart; then other searches by {CLIENTS}. All through /mcp with a key, on one Python "
        f"build; each run on an empty database; medians of {runs} runs. Both use all-MiniLM-L6-v2: "
        f"memhold with int8 weights, {peer.NAME} {peer.VERSION} with fp32, in hybrid mode, with "
        "its tokenizer's fixed padding removed and its duplicate check off. It has no recall, so "
        "its search stands in."
    )
    table = Table(title="Speed", rows=compare(ours, theirs), method=method, decimals=2)
    publish([table], json_path)


def measure(
    clients: Mapping[Contestant, Client],
    workload: Workload,
    *,
    pause: float,
    settle: Callable[[], None],
) -> dict[Contestant, dict[str, float]]:
    """The servers take turns at every call, so that the machine's noise falls on all alike."""
    in_turns = partial(_in_turns, clients, pause)
    numbered = list(enumerate(workload.memories))
    stores = in_turns(numbered, lambda who, client, each: who.store(client, *each))
    settle()
    warm_up, crowd = (
        workload.other_queries[:WARM_UP_QUERIES],
        workload.other_queries[WARM_UP_QUERIES:][:CROWD_QUERIES],
    )
    for who, client in clients.items():
        _crowd_seconds(who, client, warm_up)
        who.ask(client, warm_up[0])
    questions = list(workload.questions)
    searches = in_turns(questions[::2], lambda who, *call: who.search(*call))
    asks = in_turns(questions[1::2], lambda who, *call: who.ask(*call))
    crowded = dict.fromkeys(clients, 0.0)
    for start in range(CROWD_TURNS):
        for who, client in clients.items():
            time.sleep(pause)
            crowded[who] += _crowd_seconds(who, client, crowd[start::CROWD_TURNS])

    def share_found(who: Contestant) -> float:
        replies = (who.search(clients[who], question) for question in questions)
        pairs = zip(workload.questions.values(), replies, strict=True)
        return fmean(fmean(answer in reply for answer in answers) for answers, reply in pairs)

    return {
        who: {
            "search p50, ms": 1000 * median(searches[who]),
            "recall p50, ms": 1000 * median(asks[who]),
            "store p50, ms": 1000 * median(stores[who]),
            f"searches a second, {CLIENTS} clients": len(crowd) / crowded[who],
            "answers in the top 10, %": 100 * share_found(who),
        }
        for who in clients
    }


def _in_turns(
    clients: Mapping[Contestant, Client],
    pause: float,
    items: Sequence[T],
    call: Callable[[Contestant, Client, T], object],
) -> dict[Contestant, list[float]]:
    """The seconds that each call took."""
    seconds = defaultdict(list)
    for item in items:
        for who, client in clients.items():
            time.sleep(pause)
            start = time.perf_counter()
            call(who, client, item)
            seconds[who].append(time.perf_counter() - start)
    return seconds


def compare(
    ours: list[dict[str, float]], theirs: list[dict[str, float]]
) -> dict[str, dict[str, float]]:
    """Each ratio is taken within a run, so that a slow spell of the machine cancels out."""
    return {
        figure: {
            MEMHOLD.name: median(run[figure] for run in ours),
            PEER.name: median(run[figure] for run in theirs),
            "ratio": median(a[figure] / b[figure] for a, b in zip(ours, theirs, strict=True)),
        }
        for figure in ours[0]
    }


def _crowd_seconds(contestant: Contestant, client: Client, queries: list[str]) -> float:
    waiting = iter(queries)

    def search_until_done(_: int) -> None:
        with Client(client.url, client.token) as own:
            for query in waiting:
                contestant.search(own, query)

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(search_until_done, range(CLIENTS)))
    return time.perf_counter() - start


def notes_workload() -> Workload:
    texts = {note["path"]: _one_paragraph(note["content"]) for note in notes.read("notes")}
    more = [pair["second"] for pair in notes.read("pairs") if pair["kind"] != "one_fact"]
    return Workload(
        name="Team notes",
        memories=list(texts.values()),
        questions={row["question"]: {texts[row["path"]]} for row in notes.read("questions")},
        other_queries=distinct(
            " ".join(words)
            for text in map(_one_paragraph, more)
            for words in (text.split()[:9], text.split()[-9:])
        ),
    )


def locomo_workload(path: Path) -> Workload:
    first, *rest = locomo.read(path)
    texts = {name: _one_paragraph(f"{t.speaker}: {t.text}") for name, t in first.turns.items()}
    questions = {each.text: {texts[turn] for turn in each.evidence} for each in first.questions}
    others = distinct(q.text for other in rest for q in other.questions if q.text not in questions)
    if len(others) < 2 * WARM_UP_QUERIES:
        raise BenchmarkError(f"{path} needs more conversations: their questions are the load")
    return Workload(
        name="One LoCoMo conversation",
        memories=distinct(texts.values()),
        questions=questions,
        other_queries=others,
    )


def _one_paragraph(markdown: str) -> str:
    """Without headings, a memory is one vector in either server."""
    return " ".join(word for word in markdown.split() if word.strip("#"))


if __name__ == "__main__":
    run_command(app)
