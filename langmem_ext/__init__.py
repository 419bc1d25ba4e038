"""Memory for LangChain and LangGraph agents, from one local file.

Names are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langmem_ext.context.budget import Budget
    from langmem_ext.context.prompt import Context
    from langmem_ext.documents.collection import Documents, SyncReport
    from langmem_ext.errors import (
        AccessError,
        BudgetError,
        EncoderError,
        InputError,
        LangmemError,
        NotFoundError,
        StorageError,
        WriteError,
    )
    from langmem_ext.exchange.importing import import_file, import_store
    from langmem_ext.integrations.checkpoint.saver import MemoryCheckpointer
    from langmem_ext.integrations.middleware import MemoryMiddleware
    from langmem_ext.integrations.nodes import ContextNode, MemoryState, WriterNode
    from langmem_ext.integrations.retriever import MemoryRetriever
    from langmem_ext.integrations.store import MemoryStore
    from langmem_ext.integrations.tools import memory_tools
    from langmem_ext.memory import Memory
    from langmem_ext.records import (
        AuditEvent,
        Explanation,
        Hit,
        Item,
        Proposal,
        Receipt,
        Record,
        Trace,
        Usage,
    )
    from langmem_ext.server.http import create_app
    from langmem_ext.server.identity import Identity
    from langmem_ext.space import Space
    from langmem_ext.storage.items import namespace_label
    from langmem_ext.writing.extraction.extractor import Turn

_HOMES = {
    "context.budget": "Budget",
    "context.prompt": "Context",
    "documents.collection": "Documents SyncReport",
    "errors": "AccessError BudgetError EncoderError InputError LangmemError NotFoundError "
    "StorageError WriteError",
    "exchange.importing": "import_file import_store",
    "integrations.checkpoint.saver": "MemoryCheckpointer",
    "integrations.middleware": "MemoryMiddleware",
    "integrations.nodes": "ContextNode MemoryState WriterNode",
    "integrations.retriever": "MemoryRetriever",
    "integrations.store": "MemoryStore",
    "integrations.tools": "memory_tools",
    "memory": "Memory",
    "records": "AuditEvent Explanation Hit Item Proposal Receipt Record Trace Usage",
    "server.http": "create_app",
    "server.identity": "Identity",
    "space": "Space",
    "storage.items": "namespace_label",
    "writing.extraction.extractor": "Turn",
}

__all__ = [
    "AccessError",
    "AuditEvent",
    "Budget",
    "BudgetError",
    "Context",
    "ContextNode",
    "Documents",
    "EncoderError",
    "Explanation",
    "Hit",
    "Identity",
    "InputError",
    "Item",
    "LangmemError",
    "Memory",
    "MemoryCheckpointer",
    "MemoryMiddleware",
    "MemoryRetriever",
    "MemoryState",
    "MemoryStore",
    "NotFoundError",
    "Proposal",
    "Receipt",
    "Record",
    "Space",
    "StorageError",
    "SyncReport",
    "Trace",
    "Turn",
    "Usage",
    "WriteError",
    "WriterNode",
    "create_app",
    "import_file",
    "import_store",
    "memory_tools",
    "namespace_label",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
