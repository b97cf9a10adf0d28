"""Programs that go on running while a test looks at them from outside."""

import contextlib
import inspect
import mmap
import os
import signal
import subprocess
import sys
import textwrap
import time

from memdig._api import remote
from memdig._runtime.copies import reporting
from memdig._runtime.linux import maps

MIB = 1024 * 1024

# Ends a program's main thread or any other: it evaluates each line that it is sent.
SERVE = """
def serve():
    import os, sys
    print("ready", flush=True)
    for line in sys.stdin:
        print(repr(eval(line)), flush=True)
    os.killpg(0, 9)  # the test has gone
"""


class Running(contextlib.AbstractContextManager):
    """`source` must call `serve()`. Anything on its stderr fails the test."""

    def __init__(self, source, *, command=(sys.executable,), script=None):
        source = SERVE + textwrap.dedent(source)
        if script:
            script.write_text(source)
        environment = dict(os.environ)
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each copy compiles all of memdig
        self.process = subprocess.Popen(
            [*command, *([script] if script else ["-c", source])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            env=environment,
        )
        self.pid = self.process.pid
        assert self.process.stdout.readline() == "ready\n", self.process.stderr.read()

    def __call__(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, self.process.stderr.read()
        return eval(answer)

    def ask(self, request):
        self(starting(request))

    def snapshot(self, **options):
        return remote.snapshot_of(self.pid, self.ask, **options)

    def __exit__(self, kind, *error):
        was_running = self.process.poll() is None
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        printed = self.process.communicate()
        assert kind or (was_running and printed == ("", "")), printed


def starting(request):
    """An expression that starts a reporting copy as `memdig run` does, with no debugger."""
    source = f"{inspect.getsource(reporting)}\nstart({request!r})\nglobals().clear()"
    return f"exec({source!r}, {{'__name__': 'memdig.test'}})"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def sizes_of(snapshot):
    return {holder.path: holder.delta_bytes for holder in snapshot.holders()}


# What the main thread does for ever, while another serves.
OCCUPATIONS = {
    "sleep": "time.sleep(10_000)",
    "event loop": "asyncio.run(asyncio.sleep(10_000))",
    "lock": "threading.Event().wait()",
    "bytecode": "assert sum(n * n for n in range(100)) == 328350",
    "malloc": "assert len(b''.join([bytes(n) for n in range(600, 90_000, 999)])) == 4054995",
    "memcpy": "held[:] = spare",
    "without the GIL": "assert hashlib.pbkdf2_hmac('sha1', b'a', b'b', 2**31 - 1)",
    "children": "assert subprocess.run(['sh', '-c', 'exit 3']).returncode == 3",
    "threads": "assert sum(in_new_threads(abs, range(9))) == 36",
    "signals": "signal.setitimer(signal.ITIMER_REAL, 0.001); time.sleep(0.002)",
}

_OCCUPIED = """
    import asyncio, hashlib, os, signal, subprocess, sys, threading, time
    from concurrent.futures import ThreadPoolExecutor
    signal.signal(signal.SIGALRM, lambda *_: None)

    def in_new_threads(*work):
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(*work))

    held, spare = bytearray(b"x") * 20_000_000, bytearray(20_000_000)

    def state():
        assert threading.main_thread().is_alive()
        return sorted(sys.modules), sorted(globals())

    threading.Thread(target=serve, daemon=True).start()
    while True:
        {}
"""


def occupied(occupation, **options):
    return Running(_OCCUPIED.format(OCCUPATIONS[occupation]), **options)


@contextlib.contextmanager
def left_as_it_was(program):
    """An occupied program must go on, with no further module, variable, thread or code."""

    def is_clean():
        regions = [
            each for each in map(maps.parse, maps.lines(program.pid)) if "wx" in each.permissions
        ]
        code = sum(region.stop - region.start for region in regions)  # ctypes keeps a page
        return len(os.listdir(f"/proc/{program.pid}/task")) == 2 and code <= mmap.PAGESIZE

    before = program("state()")
    yield
    wait_until(is_clean)
    assert program("state()") == before
