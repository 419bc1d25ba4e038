"""Forks, servers that preload their application, and the end of a process."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import pytest

from langmem_ext import Memory
from tests.helpers import finish, python, texts
from tests.servers import free_port, serving

pytestmark = pytest.mark.extended

OPEN = """
import os, signal, sys, threading
from langchain_core.documents import Document
from langmem_ext import Documents, Memory, StorageError
memory = Memory(sys.argv[1])
ana = memory.user("ana")
ana.recall("Load the encoder")
"""

PARENT_CLOSES = f"""{OPEN}
(wrote, tell_parent), (closed, tell_child) = os.pipe(), os.pipe()
if not os.fork():
    ana.remember("note 0")
    os.write(tell_parent, b"!"), os.read(closed, 1)
    for n in range(1, 21):
        ana.remember(f"note {{n}}")
    os._exit(0)
os.read(wrote, 1), memory.close(), os.write(tell_child, b"!")
assert os.wait()[1] == 0
"""

FORKS_WHILE_BUSY = f"""{OPEN}
stop = threading.Event()
def work():
    while not stop.is_set():
        memory.user("bo").remember(os.urandom(4).hex()), ana.recall("note")
threads = [threading.Thread(target=work) for _ in range(2)]
[thread.start() for thread in threads]
for n in range(21):
    if not os.fork():
        signal.alarm(60)
        ana.remember(f"note {{n}}"), ana.recall("note"), memory.close()
        os._exit(0)
    if os.wait()[1]:
        break
stop.set()
"""

FORKS_IN_A_TRANSACTION = f"""{OPEN}
with memory._core.db.read():
    if not os.fork():
        for attempt in (lambda: ana.remember("lost"), lambda: Memory(sys.argv[1])):
            try:
                attempt()
            except StorageError as error:
                print(error, flush=True)
        os._exit(0)
    os.wait()
"""

APPLICATION = f"""{OPEN.replace("sys.argv[1]", "os.environ['DATABASE']")}
docs = Documents(memory)
docs.add(Document("Refunds take ten days."))
docs.as_retriever().invoke("refund")

def app(environ, start_response):
    note = environ["PATH_INFO"][1:]
    ana.remember(note)
    docs.add(Document(f"Parcel {{note}} has been sent."))
    (found,) = Documents(memory).as_retriever(1).invoke("How soon is my money back?")
    start_response("200 OK", [])
    return [found.page_content.encode()]

threading.Timer(3, memory.close).start()  # Only the master has this thread.
"""

CLOSES = """
import os, sys
from langchain_core.documents import Document
from langmem_ext import Documents, Memory
for n in range(4):
    with Memory(f"{sys.argv[1]}/{n}.db") as memory:
        Documents(memory).add(Document("Refunds take ten days."))
    print(len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task")))
"""

ENDS_DURING_RECALL = """
import logging, sys
from langmem_ext import Budget, ContextNode, Memory
logging.disable()
node = ContextNode(Memory(sys.argv[1]), budget=Budget(4000, counter=len, deadline=1e-6))
for _ in range(30):
    node.assemble([("user", "a long question " * 100)], user_id="ana")
"""


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(
        "HF_HOME", os.environ.get("HF_HOME", f"{os.environ['HOME']}/.cache/huggingface")
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.parametrize("script", [PARENT_CLOSES, FORKS_WHILE_BUSY], ids=["closes", "busy"])
def test_every_write_of_a_forked_child_is_kept(url, script):
    finish(python(script, url))

    with Memory(url) as memory:
        assert len(memory.user("ana").records()) == 21


def test_a_child_that_was_forked_inside_a_transaction_is_refused(tmp_path):
    assert finish(python(FORKS_IN_A_TRANSACTION, tmp_path / "a.db")).count("was forked") == 2


def test_gunicorn_can_preload_a_memory_and_its_documents(url, tmp_path):
    (tmp_path / "application.py").write_text(APPLICATION)
    port, notes = free_port(), [f"note-{n}" for n in range(24)]
    command = [sys.executable, "-m", "gunicorn", "--preload", "-w", "2", "--threads", "2"]
    command += ["-b", f"127.0.0.1:{port}", "application:app"]

    def ask(note):
        with urlopen(f"http://127.0.0.1:{port}/{note}", timeout=120) as reply:
            return reply.read()

    with (
        serving(command, port, cwd=tmp_path, env=os.environ | {"DATABASE": url}),
        ThreadPoolExecutor(4) as pool,
    ):
        assert set(pool.map(ask, notes)) == {b"Refunds take ten days."}
    with Memory(url) as memory:
        assert sorted(texts(memory.user("ana").records())) == sorted(notes)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_closing_gives_back_chromas_files_and_threads(tmp_path):
    first, *_, last = (
        list(map(int, line.split())) for line in finish(python(CLOSES, tmp_path)).splitlines()
    )

    assert last[0] <= first[0] + 2
    assert last[1] <= first[1] + 2


def test_a_script_that_ends_while_searches_are_still_running_exits_cleanly(tmp_path):
    scripts = [python(ENDS_DURING_RECALL, tmp_path / f"{n}.db") for n in range(3)]

    assert list(map(finish, scripts)) == [""] * 3
