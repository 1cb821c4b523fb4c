"""What ten times the sections costs the cleanup scan."""

import asyncio
import random
import re
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Annotated
from uuid import UUID

import typer

from benchmarks import notes
from benchmarks.report import JsonOption, Table, announce, publish, run_command
from memhold.accounts.tenants import create_tenant
from memhold.authz.subject import OPERATOR
from memhold.core import Services, open_services, system_transaction
from memhold.curation.scan import scan_tenant
from memhold.embeddings.settings import EmbeddingSettings
from memhold.settings.boot import Settings
from memhold.storage import drafts, paths, writer

SECTIONS_PER_NOTE = 10
WORDS_PER_SECTION = 20
ROUNDS = 5

METHOD = (
    "Random sections, embedded by `fake`, ten to a note. The first run scans them all. Before each "
    f"of {ROUNDS} routine runs, 1% of the notes are rewritten; the median is given. Every tenth "
    "note, and every rewritten one, nearly repeats a section of another: found is the percent of "
    "those pairs that the scan reports."
)

app = typer.Typer(add_completion=False)


@dataclass
class Workload:
    services: Services
    tenant_id: UUID
    vocabulary: list[str]
    chance: random.Random = field(default_factory=lambda: random.Random(0))
    # The last section of each note, by its number.
    endings: dict[int, str] = field(default_factory=dict)

    async def write(self, number: int, *, repeating: int | None) -> None:
        sections = [
            " ".join(self.chance.sample(self.vocabulary, WORDS_PER_SECTION))
            for _ in range(SECTIONS_PER_NOTE)
        ]
        if repeating is not None:
            sections[0] = f"{self.endings[repeating]} as we said before"
        self.endings[number] = sections[-1]
        draft = await drafts.prepare("\n\n".join(f"## Part\n\n{text}" for text in sections))
        draft = await drafts.embed(draft, await self.services.models.active())
        async with system_transaction(self.services, self.tenant_id) as tx:
            await writer.save(tx, paths.Path("notes", None, str(number)), draft, {})

    async def scan(self) -> tuple[float, int]:
        """Milliseconds, and the pairs found."""
        started = time.perf_counter()
        found, _ = await scan_tenant(self.services, self.tenant_id)
        return 1000 * (time.perf_counter() - started), found


@app.command(help=__doc__)
def main(
    sections: Annotated[int, typer.Option(min=1000, help="In the smaller tenant.")] = 1000,
    json_path: JsonOption = None,
) -> None:
    with tempfile.TemporaryDirectory(prefix="memhold-benchmark-") as folder:
        settings = Settings(database_url=None, memory_data_dir=Path(folder) / "data")
        table = asyncio.run(measure(settings, sections))
    publish([table], json_path)


async def measure(settings: Settings, sections: int) -> Table:
    async with open_services(settings, EmbeddingSettings(embedding_provider="fake")) as services:
        rows = {f"{n:,} sections": await _tenant(services, n) for n in (sections, 10 * sections)}
    small, large = rows.values()
    rows["ratio"] = {name: large[name] / small[name] for name in small if name.endswith("ms")}
    return Table(title="Cleanup scan", rows=rows, method=METHOD)


async def _tenant(services: Services, sections: int) -> dict[str, float]:
    announce(f"Storing and scanning {sections:,} sections")
    tenant = await create_tenant.run(services, OPERATOR, {"name": f"scan-{sections}"})
    text = " ".join(note["content"].lower() for note in notes.read("notes"))
    workload = Workload(services, tenant.id, sorted(set(re.findall("[a-z]{4,}", text))))
    count = sections // SECTIONS_PER_NOTE
    for number in range(count):
        await workload.write(number, repeating=number - 1 if number % 10 == 9 else None)
    first, first_found = await workload.scan()

    routine = []
    for turn in range(ROUNDS):
        for number in range(10 * turn + 1, count, 100):
            await workload.write(number, repeating=number - 1)
        routine.append(await workload.scan())
    return {
        "first run, ms": first,
        "first run, found": 100 * first_found / (count // 10),
        "routine run, ms": median(spent for spent, _ in routine),
        "routine run, found": 100 * sum(found for _, found in routine) / (ROUNDS * (count // 100)),
    }


if __name__ == "__main__":
    run_command(app)
