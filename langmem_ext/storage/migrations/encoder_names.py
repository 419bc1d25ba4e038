"""Format 1 named a host's embeddings less exactly than later formats do."""

from langmem_ext.encoders.encoder import Encoder
from langmem_ext.storage import settings
from langmem_ext.storage.database import Database


def sharpen(db: Database, encoder: Encoder) -> None:
    """The first to open the database says which encoder the vaguer name meant."""
    with db.read() as conn:
        stored = settings.get(conn, "encoder")
    if stored and stored == encoder.family != encoder.name:
        with db.write() as conn:
            settings.put(conn, "encoder", encoder.name)
