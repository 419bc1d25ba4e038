"""The entry point. A command's module is imported only when it runs, so `--help` is instant."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from langmem_ext.cli.parser import build
from langmem_ext.errors import LangmemError


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 0 on success, 1 on an error and 2 on wrong usage."""
    args = build().parse_args(argv)
    module, function = args.run.split(".")
    from langmem_ext.cli import output

    output.prepare()
    try:
        return int(getattr(import_module(f"langmem_ext.cli.{module}"), function)(args) or 0)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (LangmemError, OSError) as error:
        print(f"error: {output.safe(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
