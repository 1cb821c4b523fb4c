"""Shows how readable sections write a term, which the postings do not keep."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from memhold.db.sql import ByShard, Connection, Params, by_key, opaque_param
from memhold.index.corpus import Corpus
from memhold.text.families import MARK

PER_TERM = 3
MAX_SAMPLES = 48
CHARS = 400
SEARCHED_CHARS = 100_000


class Sample(NamedTuple):
    # The part of a section where the term seems to be, or else its start.
    text: str
    # What else the section is found by: its heading, and its note's title, tags and the like.
    labels: str


async def of_terms(
    conn: Connection, corpus: Corpus, terms: Collection[str]
) -> dict[str, list[Sample]]:
    """For those terms that a section holds. As in the statistics, selectors are ignored."""
    bind, corpus = Params(), Corpus(corpus.readable)
    wanted = opaque_param(bind, list(terms), "text[]")
    rows = await ByShard(conn).fetch(
        f"""SELECT wanted, substr(s.content, greatest(at - {CHARS // 2}, 1), {CHARS}),
                   left(concat_ws(' ', s.heading, d.title, d.slug, d.project,
                                  array_to_string(d.tags || d.keywords, ' ')), {CHARS})
            FROM (SELECT wanted, tenant, section_id
                  FROM unnest({wanted}) wanted, unnest({corpus.tenant_array(bind)}) tenant,
                      LATERAL (SELECT section_id FROM postings p
                               WHERE (tenant_id, term) = (tenant, wanted)
                                 AND {corpus.admits(bind, "p")}
                               ORDER BY section_id LIMIT {PER_TERM}) p
                  UNION ALL
                  SELECT wanted, tenant_id, section_id FROM (
                      SELECT wanted, tenant_id, section_id,
                             row_number() OVER (PARTITION BY wanted ORDER BY section_id) AS place
                      FROM section_terms s, unnest(terms) wanted
                      WHERE {corpus.in_shared(bind, "s")} AND wanted = ANY ({wanted})) shared
                  WHERE place <= {PER_TERM}
                  LIMIT {MAX_SAMPLES}) holder,
                 {by_key("sections", "tenant", "section_id")} s,
                 {by_key("documents", "tenant", "s.document_id")} d,
                 -- A stem's last letter may differ from the word's.
                 left(ltrim(wanted, '{MARK}'), greatest(length(wanted) - 1, 4)) opening,
                 strpos(lower(left(s.content, {SEARCHED_CHARS})), opening) at""",
        *bind,
    )
    found = defaultdict(list)
    for term, text, labels in rows:
        found[term].append(Sample(text, labels))
    return dict(found)
