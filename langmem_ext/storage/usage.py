"""What each background call to a model cost."""

import secrets
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, func, insert, select

from langmem_ext.records import Usage
from langmem_ext.storage import keys
from langmem_ext.storage.schema import spaces, usage
from langmem_ext.storage.spaces import StoredSpace

_c = usage.c


def add(space: StoredSpace, at: datetime, input_tokens: int, output_tokens: int) -> None:
    row = {"space_id": space.id, "id": secrets.randbits(62), "at": at}
    space.conn.execute(
        insert(usage).values(**row, input_tokens=input_tokens, output_tokens=output_tokens)
    )


def total(
    conn: Connection, tenant: str | None, space_ids: Sequence[int] | None, since: datetime | None
) -> Usage:
    owners = select(spaces.c.id).where(keys.in_tenant(spaces.c.name, tenant))
    query = select(func.count(), func.sum(_c.input_tokens), func.sum(_c.output_tokens))
    query = query.where(_c.space_id.in_(owners if space_ids is None else space_ids))
    calls, given, made = conn.execute(query.where(_c.at >= since) if since else query).one()
    return Usage(calls=calls, input_tokens=int(given or 0), output_tokens=int(made or 0))
