"""Programs that go on running while a test looks at them from outside."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time

from memdig._api import remote
from memdig._runtime.copies import reporting

MIB = 1024 * 1024

# Ends a program's main thread or any other: it evaluates each line that it is sent.
SERVE = """
def serve():
    import sys
    print("ready", flush=True)
    for line in sys.stdin:
        print(repr(eval(line)), flush=True)
"""


class Running(contextlib.AbstractContextManager):
    """`source` must call `serve()`. Anything on its stderr fails the test."""

    def __init__(self, source, *, command=(sys.executable,), script=None, **options):
        source = SERVE + textwrap.dedent(source)
        if script:
            script.write_text(source)
        self.process = subprocess.Popen(
            [*command, *([script] if script else ["-c", source])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **options,
        )
        self.pid = self.process.pid
        assert self.process.stdout.readline() == "ready\n", self.process.stderr.read()

    def __call__(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, self.process.stderr.read()
        return eval(answer)

    def ask(self, request):
        """As `memdig run` does, with no debugger."""
        with open(reporting.__file__) as file:
            source = f"{file.read()}\nstart({request!r})\nglobals().clear()"
        self(f"exec({source!r}, {{'__name__': 'memdig.test'}})")

    def snapshot(self, **options):
        return remote.snapshot_of(self.pid, self.ask, **options)

    def __exit__(self, kind, *error):
        was_running = self.process.poll() is None
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        printed = self.process.communicate()
        assert kind or (was_running and printed == ("", "")), printed


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def sizes_of(snapshot):
    return {holder.path: holder.delta_bytes for holder in snapshot.holders()}
