"""Every error the package raises. The caller's mistakes and run-time failures differ in type."""


class LangmemError(Exception):
    """The base of every error raised by this package."""


class InputError(LangmemError, ValueError):
    """An argument or a file is malformed or past a limit. Nothing was stored."""


class NotFoundError(LangmemError, LookupError):
    """No record or trace has this id."""


class AccessError(LangmemError):
    """The user may not use this thread or shared space in this way."""


class BudgetError(LangmemError):
    """What a prompt must contain does not fit in the budget."""


class StorageError(LangmemError):
    """The database cannot be opened, read or written."""


class EncoderError(LangmemError):
    """The encoder is unavailable, or is not the one the database was indexed with."""


class WriteError(LangmemError):
    """Queued work failed, or a write arrived after its user or thread was removed."""
