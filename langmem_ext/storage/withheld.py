"""The fingerprints of sentences that stay out of a space's prompts."""

from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import Connection, bindparam, delete, select

from langmem_ext.records import Entry, Source
from langmem_ext.storage.schema import withheld
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.statements import insert_new
from langmem_ext.text.sentences import Span, Withheld

_c = withheld.c
_OF_SPACE = select(_c.fingerprint, _c.record_id).where(_c.space_id == bindparam("space"))


def of_space(space: StoredSpace) -> Withheld:
    if space.withheld is None:
        space.withheld = Withheld(space.secret, {fingerprint for fingerprint, _ in dump(space)})
    return space.withheld


def in_passage(space: StoredSpace, entry: Entry, span: Span) -> Sequence[Span]:
    """What to hide of a record that repeats a tool unasked. Any other is reviewed for itself."""
    if entry.kind not in ("episode", "summary") and (entry.kind, entry.trust) != ("lesson", 0):
        return ()
    return of_space(space).spans(entry.text, entry.source, span)


def add(space: StoredSpace, record_id: str, sentences: Iterable[str], source: Source) -> None:
    """Withhold sentences on account of a record, which may be in another space."""
    load(
        space,
        [(found, record_id) for found in Withheld(space.secret).fingerprints_of(sentences, source)],
    )


def release(conn: Connection, record_id: str) -> None:
    conn.execute(delete(withheld).where(_c.record_id == record_id))


def dump(space: StoredSpace) -> list[tuple[int, str]]:
    return [(row[0], row[1]) for row in space.conn.execute(_OF_SPACE, {"space": space.id})]


def load(space: StoredSpace, pairs: Collection[tuple[int, str]]) -> None:
    rows = [{"space_id": space.id, "fingerprint": f, "record_id": i} for f, i in pairs]
    insert_new(space.conn, withheld, rows)
    space.withheld = None
