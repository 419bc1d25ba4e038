"""What a tenant's rows rely on in their database's settings, and giving that to the target."""

from dataclasses import dataclass
from typing import Self

from sqlalchemy import Connection, func, select

from langmem_ext.errors import EncoderError
from langmem_ext.storage import items, schema, settings
from langmem_ext.storage.ownership import Namespace
from langmem_ext.storage.tenant_copy import rows

_OF_THE_INDEX = {
    "encoder": "encoder",
    "revision": "revision of the encoder",
    "dimensions": "number of dimensions",
    "analyzer": "version of the index",
}


@dataclass(frozen=True)
class Conventions:
    index: dict[str, str]
    """How vectors, terms and labels were derived, as far as that is settled."""
    reindexing: bool
    profile: str | None
    layouts: list[Namespace]

    @classmethod
    def of(cls, conn: Connection) -> Self:
        index = {name: value for name in _OF_THE_INDEX if (value := settings.get(conn, name))}
        if any(conn.scalar(select(select(table).exists())) for table in rows.NUMBERED.values()):
            index.setdefault("analyzer", settings.FIRST_ANALYZER)
        reindexing = settings.reindex_cursor(conn) is not None
        return cls(index, reindexing, settings.get(conn, "profile"), items.layouts(conn))

    def require_fit(self, target: Connection) -> None:
        theirs = self.of(target).index
        for name, value in self.index.items():
            if theirs.get(name, value) != value:
                raise EncoderError(
                    f"The source's {_OF_THE_INDEX[name]} is {value}, and the target's is "
                    f"{theirs[name]}, so one could not search the other's index. Run `langmem-ext "
                    "reindex` until both have the same encoder and release, and then copy again."
                )

    def give(self, target: Connection) -> None:
        """Call before the tenant's rows go in. What the target has already settled stays."""
        self.require_fit(target)
        settings.put_new(target, self.index | ({"profile": self.profile} if self.profile else {}))
        self.require_fit(target)  # Another writer's first vectors may have come between.
        items.declare(target, sorted(set(self.layouts) - set(items.layouts(target))))
        if self.reindexing and settings.reindex_cursor(target) is None:
            last = target.scalar(select(func.max(schema.spaces.c.id))) or 0
            settings.move_reindex_cursor(target, (last + 1, 0))
