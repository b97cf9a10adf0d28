"""Real servers, on this machine's loopback."""

import http.client
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import run_python
from running import wait_until

import memdig

pytestmark = [pytest.mark.linux, pytest.mark.needs_gil]

APP = """
import os

seen = []

async def app(scope, receive, send):
    if scope["path"] == "/leak":
        seen.append(bytearray(100_000))
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": str(os.getpid()).encode()})
"""


@pytest.fixture
def uvicorn(tmp_path):
    """A function that makes a request, and returns the id of the worker that served it."""
    (tmp_path / "shop.py").write_text(APP)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        flags = f"--fd {listener.fileno()} --workers 2 --lifespan off --log-level warning"
        waits = "--timeout-keep-alive 600 --timeout-worker-healthcheck 600"
        server = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", "shop:app", *flags.split(), *waits.split()],
            cwd=tmp_path,
            pass_fds=[listener.fileno()],
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        connection = http.client.HTTPConnection(*listener.getsockname(), timeout=120)

    def get(path):
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status == 200
        return int(response.read())

    try:
        yield get
    finally:
        connection.close()
        os.killpg(server.pid, signal.SIGKILL)
        assert server.communicate()[1] == b""


def test_a_leak_is_found_in_a_worker_that_is_serving_and_no_request_fails(uvicorn):
    worker, is_over, paths, served = uvicorn("/"), threading.Event(), [], []

    def keep_asking():
        while not is_over.is_set():
            served.append(uvicorn(paths.pop() if paths else "/"))

    with ThreadPoolExecutor() as pool:
        client = pool.submit(keep_asking)
        try:
            before = memdig.scan(f"pid:{worker}")
            paths += ["/leak"] * 100
            wait_until(lambda: not paths or client.done())
            after = memdig.scan(f"pid:{worker}")
        finally:
            is_over.set()
        client.result()
    assert set(served) == {worker}
    assert "shop.seen" in repr(memdig.diff(before, after))
    assert after.total_bytes - before.total_bytes == pytest.approx(10_000_000, rel=0.05)


def test_a_program_under_gevent_can_ask_for_its_own_copy_and_no_greenlet_runs():
    source = """
        from gevent import monkey; monkey.patch_all()
        import gevent, os
        from memdig._api import remote
        from memdig._runtime.copies import reporting

        ran, held = [], bytearray(20_000_000)
        gevent.spawn(ran.append, 1)
        files = os.listdir("/proc/self/fd")
        taken = remote.snapshot_of(os.getpid(), reporting.start)
        print(taken.holders()[0].path, ran, os.listdir("/proc/self/fd") == files)
    """
    assert run_python(source) == "__main__.held [] True\n"
