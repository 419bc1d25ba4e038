"""The fingerprints of sentences that stay out of a space's prompts."""

from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import Connection, bindparam, delete, select

from langmem_ext.records import Entry, Source
from langmem_ext.sentences import Span, Withheld
from langmem_ext.storage.schema import withheld
from langmem_ext.storage.spaces import Tx
from langmem_ext.storage.statements import insert_new

_c = withheld.c
_OF_SPACE = select(_c.fingerprint, _c.record_id).where(_c.space_id == bindparam("space"))


def of_space(tx: Tx) -> Withheld:
    if tx.withheld is None:
        tx.withheld = Withheld(tx.secret, {fingerprint for fingerprint, _ in dump(tx)})
    return tx.withheld


def in_passage(tx: Tx, entry: Entry, span: Span) -> Sequence[Span]:
    """What to hide of a message or a summary. Any other record is reviewed for itself."""
    if entry.kind not in ("episode", "summary"):
        return ()
    return of_space(tx).spans(entry.text, entry.source, span)


def add(tx: Tx, record_id: str, sentences: Iterable[str], source: Source) -> None:
    """Withhold sentences on account of a record, which may be in another space."""
    load(
        tx, [(found, record_id) for found in Withheld(tx.secret).fingerprints_of(sentences, source)]
    )


def release(conn: Connection, record_id: str) -> None:
    conn.execute(delete(withheld).where(_c.record_id == record_id))


def dump(tx: Tx) -> list[tuple[int, str]]:
    return [(row[0], row[1]) for row in tx.conn.execute(_OF_SPACE, {"space": tx.id})]


def load(tx: Tx, pairs: Collection[tuple[int, str]]) -> None:
    rows = [{"space_id": tx.id, "fingerprint": f, "record_id": i} for f, i in pairs]
    insert_new(tx.conn, withheld, rows)
    tx.withheld = None
