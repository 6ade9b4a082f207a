"""The search that SQLite's FTS5 does, in PostgreSQL: the same words, and the same BM25.

`ts_rank` knows nothing of how rare a word is, so a text's words are kept as an array and ranked here.
"""

from collections.abc import Sequence

from sqlalchemy import text

from pawl.store.db.database import Database

MAX_RANKED = 10_000
"""Of more matches than this, the newest are ranked."""
SAMPLE = 1000
"""The average length is that of the newest texts, so that a search does not read the whole table."""

_FIND = """
WITH wanted AS MATERIALIZED (
    SELECT * FROM unnest(pawl_terms(:forms)) WITH ORDINALITY AS wanted (term, place)
), corpus AS MATERIALIZED (
    SELECT CAST(avg(cardinality(terms) + 1) AS float) AS length,
        CAST(CASE WHEN count(*) < {sample} THEN count(*) ELSE max(rowid) END AS float) AS size
    FROM (SELECT rowid, terms FROM {table} ORDER BY rowid DESC LIMIT {sample}) AS newest
), weighed AS MATERIALIZED (
    SELECT term, place, greatest(ln((greatest(size - texts, 0) + 0.5) / (texts + 0.5)), 1e-6) AS rarity
    FROM wanted, corpus, LATERAL (SELECT count(*) AS texts FROM {table} WHERE terms @> ARRAY[term]) AS holding
), found AS MATERIALIZED (
    SELECT rowid, terms FROM {table} WHERE {matches} ORDER BY rowid + 0 DESC LIMIT {most}
), hits AS (
    SELECT rowid, cardinality(terms) + 1 AS own_length, term, count(*) AS times
    FROM found, unnest(terms) AS term WHERE term = ANY (pawl_terms(:forms)) GROUP BY 1, 2, 3
)
SELECT rowid FROM hits JOIN weighed USING (term), corpus GROUP BY rowid
ORDER BY sum(rarity * times * 2.2 / (times + 1.2 * (0.25 + 0.75 * own_length / length)) ORDER BY place) DESC,
    rowid DESC
LIMIT :limit OFFSET :skip
"""


def find(
    database: Database, table: str, needed: Sequence[Sequence[str]], holder: str | None, limit: int, skip: int
) -> list[int]:
    """The texts that have a word from each group in `needed`, the best first."""
    groups = {f"group{number}": " ".join(group) for number, group in enumerate(needed)}
    matches = [f"terms && pawl_terms(:{name})" for name in groups]
    if holder is not None:
        matches.append("holder = :holder")
    query = _FIND.format(table=table, matches=" AND ".join(matches), sample=SAMPLE, most=MAX_RANKED)
    forms = " ".join(groups.values())
    rows = database.rows(text(query), forms=forms, holder=holder, limit=limit, skip=skip, **groups)
    return [row[0] for row in rows]
