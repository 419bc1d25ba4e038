"""Filling in what format 2 records, from what a format 1 database still shows.

The queries name their columns, so that they stay valid as later formats add more.
"""

from sqlalchemy import Column, Connection, MetaData, Table, bindparam, select, update

from langmem_ext.storage import item_numbers, settings
from langmem_ext.storage.columns import Name, Number
from langmem_ext.storage.schema import audit, items, records, sightings, spaces, traces, withheld
from langmem_ext.storage.statements import insert_new
from langmem_ext.text.sentences import Withheld, planted

_r = records.c
private_marks = Table(
    "lm_private",
    MetaData(),
    Column("space_id", Number),
    Column("thread_id", Name),
    Column("mark", Number),
)
"""The digests of private messages, and of their ids. Only format 2 has this table."""


def fill(conn: Connection) -> None:
    private_marks.create(conn)
    _link_restored_copies(conn)
    _note_what_replies_were_shown(conn)
    _withhold_planted_sentences(conn)
    _number_items(conn)
    if settings.get(conn, "format"):  # It is not a new file, and what it has deleted is not known.
        settings.note_deletion(conn)


def _number_items(conn: Connection) -> None:
    if rows := conn.execute(select(items.c.namespace, items.c.key)).all():
        numbers = item_numbers.take(conn, [row.namespace for row in rows])
        this = (items.c.namespace == bindparam("where"), items.c.key == bindparam("which"))
        conn.execute(
            update(items).where(*this).values(number=bindparam("new")),
            [
                {"where": r.namespace, "which": r.key, "new": n}
                for r, n in zip(rows, numbers, strict=True)
            ],
        )


def _link_restored_copies(conn: Connection) -> None:
    """A copy is the one record in its slot that no audited write added."""
    a = audit.c
    restored = select(a.space_id, a.record_id).where(a.action == "restore").distinct()
    for space_id, record_id in conn.execute(restored).all():
        here = _r.space_id == space_id
        slot = conn.scalar(select(_r.slot).where(here, _r.id == record_id))
        columns = (_r.id, _r.text, _r.recorded_at, _r.verdict, _r.superseded_by)
        members = conn.execute(select(*columns).where(here, _r.slot == slot)).all()
        added = set(
            conn.scalars(select(a.record_id).where(a.space_id == space_id, a.action.like("add%")))
        )
        wordings = {
            (m.text, m.recorded_at)
            for m in members
            if record_id == (m.superseded_by if m.verdict == "version" else m.id)
        }
        for m in members:
            if m.id not in {record_id, *added} and (m.text, m.recorded_at) in wordings:
                conn.execute(update(records).where(here, _r.id == m.id).values(copy_of=record_id))


def _note_what_replies_were_shown(conn: Connection) -> None:
    t, s = traces.c, sightings.c
    for space_id, thread_id in conn.execute(select(t.space_id, t.thread_id).distinct()).all():
        held: dict[int, list[str]] = {}
        for data in conn.scalars(
            select(t.data).where(t.space_id == space_id, t.thread_id == thread_id)
        ):
            plan = data["plan"]
            refs = [*plan["pinned"], *plan["recalled"], *plan["summary"]]
            held.setdefault(plan["request"], []).extend(ref[1] for ref in refs)
        said = (
            select(s.seq, s.digest, _r.source)
            .join(records, (_r.space_id == s.space_id) & (_r.seq == s.seq))
            .where(s.space_id == space_id, s.thread_id == thread_id)
            .order_by(s.seq)
        )
        shown: tuple[str, ...] = ()
        for seq, digest, source in conn.execute(said).all():
            if source == "user":
                shown = tuple(dict.fromkeys(held.get(digest, ())))
            elif source == "agent" and shown:
                reply = update(records).where(_r.space_id == space_id, _r.seq == seq)
                conn.execute(reply.values(shown=shown))


def _withhold_planted_sentences(conn: Connection) -> None:
    waiting = (
        select(_r.space_id, _r.id, _r.text, _r.quote, _r.thread_id, spaces.c.secret)
        .join(spaces, spaces.c.id == _r.space_id)
        .where(_r.status == "quarantined", _r.source == "tool")
        .where(_r.kind != "episode", _r.verdict != "forget")
    )
    for row in conn.execute(waiting).all():
        here = (_r.space_id == row.space_id, _r.thread_id == row.thread_id)
        outside = select(_r.text).where(*here, _r.kind == "episode", _r.source == "tool")
        sentences = planted(row.text, row.quote, conn.scalars(outside).all())
        key = {"space_id": row.space_id, "record_id": row.id}
        found = Withheld(row.secret).fingerprints_of(sentences, "tool")
        insert_new(conn, withheld, [key | {"fingerprint": each} for each in found])
