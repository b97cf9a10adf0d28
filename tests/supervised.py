"""Running a program under `memdig run`, in the current folder."""

import subprocess
import sys
import textwrap
from pathlib import Path

import memdig

MIB = 1 << 20
MEMDIG_RUN = [sys.executable, "-m", "memdig", "run"]
# A virtual machine can stop one core for over 0.1 s, and memdig misses a rise that fits in that.
# So a rise whose line is tested is a block of this size, or a loop that lasts over a second.
LONG = 800_000_000
# The report's file is kept current, so a program can wait until memdig has seen something.
WAITING = """
import time
def wait_for(*texts, name="out.json"):
    while True:
        try:
            with open(name, encoding="utf-8") as report:
                if any(map(report.read().__contains__, texts)):
                    return
        except OSError:
            pass
        time.sleep(0.02)
"""


def write(source, name="job.py"):
    Path("waiting.py").write_text(WAITING)
    Path(name).write_text(textwrap.dedent(source), encoding="utf-8")


def call(command, **settings):
    settings = {"input": "typed", "capture_output": True, "timeout": 240, **settings}
    return subprocess.run(command, encoding="utf-8", errors="replace", **settings)


def record(source, *flags, **settings):
    """The finished `memdig run`, and its report."""
    write(source)
    done = call([*MEMDIG_RUN, "-o", "out.json", *flags, "job.py"], **settings)
    assert Path("out.json").exists(), done.stderr
    return done, memdig.load("out.json")


def line(mark, name="job.py"):
    """The place of the line that ends with a comment."""
    lines = Path(name).read_text(encoding="utf-8").splitlines()
    [number] = [at for at, text in enumerate(lines, 1) if text.endswith(f"# {mark}")]
    return f"{name}:{number}"


def held(peak, name):
    return sum(row.delta_bytes for row in peak.holders if name in row.path)
