"""Deriving terms, traits and passages again, in place and a page at a time, so search goes on."""

from langmem_ext.encoders.encoder import Encoder
from langmem_ext.recall.index import indexing
from langmem_ext.storage import chunks, entries, passages, settings, spaces
from langmem_ext.storage.database import Database
from langmem_ext.storage.migrations import encoder_names
from langmem_ext.storage.settings import Derivation

_PAGE = 2_000


def begin(db: Database, encoder: Encoder, *, asked: bool) -> None:
    """Start a pass if one is `asked` for, or if the stored data was derived in another way."""
    wanted = Derivation(encoder.name, encoder.revision, indexing.ANALYZER)
    if asked:
        encoder.passages(["A failing encoder must be found before vectors are dropped."])
    else:
        encoder_names.sharpen(db, encoder)
    with db.read() as conn:
        if not asked:
            settings.check_encoder(conn, encoder.name)
        due = asked or settings.derivation(conn, wanted) != wanted
    if due:
        with db.write() as conn:
            settings.change_derivation(conn, wanted)


def step(db: Database) -> int:
    """Do the next page of the pass, and return its size: 0 once there is none."""
    with db.read() as conn:
        if (cursor := settings.reindex_cursor(conn)) is None:
            return 0
        space = spaces.next_after(conn, *cursor)
        page = entries.page(space, cursor[1] * (space.id == cursor[0]), _PAGE) if space else []
        stored = passages.of_records(space, [entry.seq for entry in page]) if space else {}
    derived = {e.seq: indexing.derived_again(e, stored[e.seq]) for e in page if e.searchable}
    with db.write() as conn:
        held = spaces.by_id(conn, space.id, hold=True) if space else None
        if settings.reindex_cursor(conn) != cursor or (
            space and held and held.epoch != space.epoch
        ):
            return 1  # Another process has done this page, or its text has changed.
        changed = {seq: found for seq, found in derived.items() if found != stored[seq]}
        if held and changed:
            passages.remove(locked := spaces.lock(conn, held.id), changed)
            passages.add(locked, changed.items())
        if space is None:
            chunks.rewrite_terms(conn, indexing.chunk_terms)
        settings.move_reindex_cursor(
            conn, (space.id, page[-1].seq if page else space.last_seq) if space else None
        )
    return len(page) or 1
