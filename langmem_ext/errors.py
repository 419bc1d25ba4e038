"""Every error the package raises. The caller's mistakes and run-time failures differ in type."""

from collections.abc import Iterator
from contextlib import contextmanager

_HOSTS = "Raised by code that was passed to langmem_ext."


class LangmemError(Exception):
    """The base of every error raised by this package."""


class InputError(LangmemError, ValueError):
    """An argument or a file is malformed or past a limit. Nothing was stored."""


class NotFoundError(LangmemError, LookupError):
    """No record or trace has this id."""


class AccessError(LangmemError):
    """The user may not use this thread or shared space in this way."""


class TrustError(AccessError, InputError):
    """Someone less trusted tried to change a more trusted record."""


class BudgetError(LangmemError):
    """What a prompt must contain does not fit in the budget."""


class StorageError(LangmemError):
    """The database cannot be opened, read or written."""


class EncoderError(LangmemError):
    """The encoder is unavailable, or is not the one the database was indexed with."""


class WriteError(LangmemError):
    """Queued work failed, or a write arrived after its user or thread was removed."""


@contextmanager
def hosts_code() -> Iterator[None]:
    """Mark what a host's own code raises, so that it is not taken for damage to the database."""
    try:
        yield
    except Exception as error:
        error.add_note(_HOSTS)
        raise


def is_the_hosts(error: Exception) -> bool:
    return _HOSTS in getattr(error, "__notes__", ())
