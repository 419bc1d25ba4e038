"""The commands that serve memory to other programs."""

import os
import secrets
import sys
from argparse import Namespace

from langmem_ext.cli import connect
from langmem_ext.errors import InputError
from langmem_ext.server.identity import operator_by_token

TOKEN_VARIABLE = "LANGMEM_EXT_TOKEN"


def serve(args: Namespace) -> None:
    import uvicorn

    from langmem_ext.server.http import create_app

    token = os.environ.get(TOKEN_VARIABLE) or secrets.token_urlsafe(24)

    with connect.memory(args, create=True) as memory:
        app = create_app(memory, authenticate=operator_by_token(token))
        shown = f"${TOKEN_VARIABLE}" if os.environ.get(TOKEN_VARIABLE) else token
        print(
            f"http://{args.host}:{args.port}, with 'Authorization: Bearer {shown}'", file=sys.stderr
        )
        # Its access log would hold users' ids.
        uvicorn.run(app, host=args.host, port=args.port, access_log=False, log_level="warning")


def mcp(args: Namespace) -> None:
    from langmem_ext.server.mcp import create_server

    if args.user is None:
        raise InputError("Say whose memory it is, with --user.")
    with connect.memory(args, create=True) as memory:
        create_server(memory.user(args.user, scope=args.scope)).run("stdio")
