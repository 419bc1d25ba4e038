"""Real servers for tests and benchmarks, each on a loopback port with a folder of its own."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import psycopg

SERVERS_VARIABLE = "LANGMEM_EXT_SERVERS"


def find_program(name):
    """In the folder that the variable names, else where Debian puts it, else on the PATH."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    folders = [os.environ.get(SERVERS_VARIABLE, ""), *debian, os.environ["PATH"], "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(filter(None, folders)))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, **options):
    process = subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        **options,
    )
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            assert process.poll() is None, f"{command[0]} exited with {process.returncode}"
            time.sleep(0.1)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # With any workers that it has started.
        process.wait()


class Postgres:
    def __init__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="langmem-pg-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(self._folder, self._user)
        self.port = free_port()
        self.url = f"postgresql://tester@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        self._control("init", "-o", "-A trust -U tester -E UTF8 --no-sync")
        self.start()
        return self

    def __exit__(self, *exc_info):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        # Without fsync a commit still survives a crash of the server, though not of the machine.
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -F -c max_connections=200"
        self._control("start", "-l", self._folder / "log", "-o", options)

    def stop(self):
        """As in a crash: the next start has to recover."""
        self._control("stop", "-m", "immediate")

    def execute(self, statement):
        with psycopg.connect(self.url, autocommit=True) as conn:
            conn.execute(statement)

    def new_url(self):
        schema = f"test_{uuid4().hex}"
        self.execute(f"CREATE SCHEMA {schema}")
        return f"{self.url}?options=-csearch_path%3D{schema}"

    @contextmanager
    def pooled(self):
        """The URL of a new database, through PgBouncer in transaction mode."""
        name, port = f"test_{uuid4().hex}", free_port()
        self.execute(f"CREATE DATABASE {name}")
        (settings := self._folder / f"{name}.ini").write_text(
            f"[databases]\n{name} = host=127.0.0.1 port={self.port} user=tester\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        with serving([find_program("pgbouncer"), settings], port, user=self._user):
            yield f"postgresql://tester@127.0.0.1:{port}/{name}"

    def _control(self, *arguments):
        command = [find_program("pg_ctl"), "-D", self._folder / "data", "-w", *arguments]
        subprocess.run(
            command, check=True, user=self._user, cwd=self._folder, stdout=subprocess.DEVNULL
        )
