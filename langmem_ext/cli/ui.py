"""The `ui` command."""

import webbrowser
from argparse import Namespace

from langmem_ext.cli import connect
from langmem_ext.inspector.server import Inspector


def ui(args: Namespace) -> None:
    with connect.memory(args) as memory, Inspector(memory, args.port) as server:
        warning = "Anyone with this address can read and change every memory. Ctrl-C stops."
        print(f"{server.url}\n{warning}", flush=True)
        if not args.no_browser:
            webbrowser.open(server.url)
        server.serve_forever()
