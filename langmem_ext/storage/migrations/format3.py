"""Filling in what format 3 records, from a format 2 database."""

from collections import defaultdict

from sqlalchemy import Connection, insert, select, update

from langmem_ext.encoders.encoder import LocalEncoder
from langmem_ext.storage import settings
from langmem_ext.storage.migrations.format2 import private_marks
from langmem_ext.storage.schema import audit, grants, sightings, spaces, tombstones
from langmem_ext.storage.statements import insert_new
from langmem_ext.storage.tombstones import digest


def fill(conn: Connection) -> None:
    _name_the_tenants_of_grants(conn)
    _log_private_messages(conn)
    _note_what_was_forgotten(conn)
    _retire_the_first_encoder(conn)


def _retire_the_first_encoder(conn: Connection) -> None:
    """Its vectors count as an earlier revision of the reader's, so they are made again."""
    if settings.get(conn, "encoder") == "all-MiniLM-L6-v2":
        settings.put(conn, "encoder", LocalEncoder.name)
        settings.put(conn, "revision", "all-MiniLM-L6-v2")


def _note_what_was_forgotten(conn: Connection) -> None:
    forgotten = (
        select(spaces.c.id, spaces.c.secret, audit.c.record_id)
        .join_from(audit, spaces, spaces.c.id == audit.c.space_id)
        .where(audit.c.action.in_(["forget", "reject"]))
    )
    rows = [
        {"space_id": space_id, "digest": digest(secret, record_id)}
        for space_id, secret, record_id in conn.execute(forgotten)
    ]
    insert_new(conn, tombstones, rows)


def _name_the_tenants_of_grants(conn: Connection) -> None:
    for space_id, key in conn.execute(
        select(spaces.c.id, spaces.c.name).where(spaces.c.shared)
    ).all():
        if key.tenant is not None:
            theirs = update(grants).where(grants.c.space_id == space_id)
            conn.execute(theirs.values(tenant=key.tenant))


def _log_private_messages(conn: Connection) -> None:
    """The mark of a user's private message is its digest in their unscoped space."""
    marks = defaultdict(list)
    for space_id, thread_id, mark in conn.execute(select(private_marks)).all():
        marks[space_id].append({"space_id": space_id, "thread_id": thread_id, "digest": mark})
    for space_id, rows in marks.items():
        this = update(spaces).where(spaces.c.id == space_id)
        raised = this.values(last_seq=spaces.c.last_seq + len(rows)).returning(spaces.c.last_seq)
        last = conn.execute(raised).scalar_one()
        unknown = {"at": 0, "fate": "off"}
        conn.execute(
            insert(sightings), [r | unknown | {"seq": last - n} for n, r in enumerate(rows)]
        )
    private_marks.drop(conn)
