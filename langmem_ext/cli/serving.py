"""The `ui` command."""

import webbrowser
from argparse import Namespace

from langmem_ext.cli import opening
from langmem_ext.inspector.server import Inspector


def ui(args: Namespace) -> None:
    with opening.memory(args) as memory, Inspector(memory, args.port) as server:
        print(
            f"{server.url}\nAnyone with this address can read and change every memory. Ctrl-C "
            "stops.",
            flush=True,
        )
        if not args.no_browser:
            webbrowser.open(server.url)
        server.serve_forever()
