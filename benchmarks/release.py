"""An earlier release as a peer: its source comes from this repository's history."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

from benchmarks.cache import WORK

BEFORE_THE_READER = "37e073a"
CHECKOUT = Path(__file__).parents[1]


def source(commit: str) -> Path:
    """A folder that has the package as it was at this commit."""
    if not (folder := WORK / f"release-{commit}").exists():
        command = ["git", "archive", commit, "langmem_ext"]
        archive = subprocess.run(command, cwd=CHECKOUT, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def output(folder: Path, script: str, lines: list[str], *arguments: str) -> list[float]:
    """The numbers that a script prints, given these lines and the package in this folder."""
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(
        command, cwd=folder, input="\n".join(lines), capture_output=True, encoding="utf-8"
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return list(map(float, done.stdout.split()))
