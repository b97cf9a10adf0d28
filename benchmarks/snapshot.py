"""Time a snapshot of a process with large imports beside its peers, and measure its working memory.

    python benchmarks/snapshot.py

Every figure comes from the first call in a fresh process, and is the best of three such processes.
Times are processor time. It needs torch, pandas, transformers and guppy3; the memory needs Linux.
"""

import gc
import json
import subprocess
import sys
import time
import warnings

from tabulate import tabulate

RUNS = 3
OURS, RIVAL = "`memdig.snapshot()`", "guppy3 `hpy().heap()`"
TIMES_AS_FAST, MOST_BYTES_AN_OBJECT = 3, 150


def snapshot():
    from memdig import snapshot

    return snapshot


def watch():
    from memdig import watch

    def empty_block():
        with watch():
            pass

    return empty_block


def holders():
    from memdig import holders

    return lambda: holders(TOOLS)


def guppy():
    from guppy import hpy

    heap = hpy().heap
    return lambda: heap().count


def muppy():
    from pympler import muppy, summary

    return lambda: summary.summarize(muppy.get_objects())


TOOLS = {
    OURS: snapshot,
    "`memdig.holders(x)`": holders,
    "`memdig.watch()`, both ends": watch,
    RIVAL: guppy,
    "pympler muppy, summarised": muppy,
    "`gc.collect()`": lambda: gc.collect,
}


def measure(name):
    import pandas  # noqa: F401
    import torch  # noqa: F401
    from transformers import GPT2LMHeadModel, pipeline  # noqa: F401

    from memdig._live.process.peaks import Peak

    warnings.simplefilter("ignore")  # the peers wake deprecated proxies
    call = TOOLS[name]()
    gc.collect()
    with Peak() as peak:
        start = time.process_time()
        result = call()
        seconds = time.process_time() - start
    print(json.dumps([seconds, peak.peak_bytes, result if name == RIVAL else None]))


def best_of_runs(name):
    command = [sys.executable, __file__, name]
    runs = [json.loads(subprocess.check_output(command).splitlines()[-1]) for _ in range(RUNS)]
    return min(runs)


def main():
    results = {name: best_of_runs(name) for name in TOOLS}
    objects = results[RIVAL][2]
    rows = [
        [name, f"{seconds:.2f} s", f"{peak / objects:.0f}"]
        for name, (seconds, peak, _) in results.items()
    ]
    print(f"{objects:,} objects, as guppy3 counts them\n")
    print(tabulate(rows, ["", "time", "bytes an object"], "github", disable_numparse=True))
    ratio, each = results[RIVAL][0] / results[OURS][0], results[OURS][1] / objects
    print(f"\n{ratio:.1f} times as fast as guppy3 (target: {TIMES_AS_FAST})")
    print(f"{each:.0f} bytes an object (target: under {MOST_BYTES_AN_OBJECT})")
    return ratio < TIMES_AS_FAST or each >= MOST_BYTES_AN_OBJECT


if __name__ == "__main__":
    sys.exit(measure(sys.argv[1]) if sys.argv[1:] else main())
