"""How much of the exact top 10 each arm of search finds, whatever shortcuts it takes.

/mcp shows only the fused ranking, so the two arms are called in process. The exact scores are
worked out here from what was written, and owe nothing to the index.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from benchmarks import bulk
from memhold.core import Services, system_transaction
from memhold.embeddings.base import Vectors
from memhold.index import packed
from memhold.index.packed import Rows
from memhold.index.postings import K1, B
from memhold.ranking.ranking import PER_ARM
from memhold.storage.drafts import Draft
from memhold.text.terms import terms

Scores = NDArray[np.float64]

# Vectors are stored at half precision, so scores closer than this are a tie.
TIE = 1e-4


class FullScan:
    """Scores every section of a tenant that holds so many `copies` of each draft."""

    def __init__(self, drafts: Sequence[Draft], *, copies: int) -> None:
        sections = [(draft, section) for draft in drafts for section in draft.sections]
        self._copies = copies
        self._rows = {section.digest: row for row, (_, section) in enumerate(sections)}
        counts = [
            section.terms.counts + Counter(terms(draft.title or "")) for draft, section in sections
        ]
        self._lengths = np.array([each.total() for each in counts])
        self._postings: dict[str, dict[int, int]] = defaultdict(dict)
        for row, each in enumerate(counts):
            for term, count in each.items():
                self._postings[term][row] = count
        self._pieces = [d.embedded[s.digest].vectors for d, s in sections if d.embedded]

    def by_meaning(self, vector: Vectors) -> Scores:
        return np.array([(pieces @ vector).max() for pieces in self._pieces], np.float64)

    def by_keywords(self, query_terms: Sequence[str]) -> Scores:
        scores = np.zeros(len(self._lengths))
        damping = K1 * (1 - B + B * self._lengths / self._lengths.mean())
        for held in filter(None, map(self._postings.get, query_terms)):
            rows, counts = list(held), np.array(list(held.values()))
            holders, total = len(rows) * self._copies, len(scores) * self._copies
            idf = np.log(1 + (total - holders + 0.5) / (holders + 0.5))
            scores[rows] += idf * counts * (K1 + 1) / (counts + damping[rows])
        return scores

    def share(self, scores: Scores, found: Sequence[bytes]) -> float:
        """The share of the 10 best that is among the first 10 `found`. Ties count as right."""
        best = np.sort(np.repeat(scores[scores > 0], self._copies))[-10:]
        right = sum(scores[self._rows[digest]] > best[0] - TIE for digest in found[:10])
        return float(right / len(best))


async def measure(
    services: Services, tenant_id: UUID, scan: FullScan, queries: list[str]
) -> dict[str, float]:
    """The mean share for each arm, in percent."""
    async with system_transaction(services) as tx:
        text = "SELECT id, digest FROM sections WHERE tenant_id = $1"
        digests = dict(map(tuple, await tx.conn.fetch(text, tenant_id)))

    def share(exact: Scores, found: Rows) -> float:
        return scan.share(exact, [digests[key] for key in packed.to_uuids(found.section_id)])

    shares, limit = defaultdict(list), PER_ARM
    for text in queries:
        async with bulk.asking(services, tenant_id, text) as (_, query):
            index, space, among = query.index, query.model.space, query.statistics.sections
            if (vector := query.vector) is not None:
                near = await index.closest(space, vector, limit=limit, among=among)
                shares["meaning"].append(share(scan.by_meaning(vector), near))
            if (exact := scan.by_keywords(query.terms)).any():
                shares["keywords"].append(share(exact, query.postings.best(limit)[0]))
    return {arm: 100 * fmean(each) for arm, each in shares.items()}
