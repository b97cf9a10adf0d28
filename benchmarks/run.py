"""What `memdig run` costs a program, beside `memray run`.

    python benchmarks/run.py [--runs 5] [PROGRAM ...]

The ways take turns, and each figure is the least of its runs. A program times itself, imports
included, and reads its own peak. "Whole" is the command, with memdig's last snapshot and report.
It needs Linux. It exits 1 if a program takes over 1.05 of its time, or clearly longer than under
memray, if its peak rises by 3% and 5 MiB, or if the supervisor usually has over 60 MiB.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil
from tabulate import tabulate

MIB = 1 << 20
MOST_TIME, NOISE, MOST_PEAK, PEAK_SLACK, MOST_SUPERVISOR = 1.05, 1.02, 1.03, 5 * MIB, 60 * MIB

START = "import time\nstarted = time.perf_counter()\n"
END = """
peak = int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) * 1024
print([time.perf_counter() - started, peak])
"""
PROGRAMS = {
    "pandas": """
import numpy as np, pandas as pd
rng = np.random.default_rng(0)
sales = pd.DataFrame({"shop": rng.integers(0, 1000, 3_000_000), "price": rng.random(3_000_000)})
shops = pd.DataFrame(rng.random((1000, 8))).add_prefix("x").assign(shop=range(1000))
for _ in range(5):
    means = sales.merge(shops, on="shop").sort_values("price").groupby("shop").mean()
""",
    "json": """
import json
records = []
for number in range(700_000):
    records.append(json.loads(json.dumps({"id": number, "tags": [f"t{number}"], "x": 0.5})))
for _ in range(5):
    records.sort(key=lambda record: hash(record["tags"][0] + str(_)))
""",
    "torch": """
import torch
torch.set_num_threads(1)
layer = torch.nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 4)
optimizer, batch = torch.optim.Adam(model.parameters()), torch.rand(16, 128, 128)
for _ in range(12):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
""",
}
WAYS = {
    "python": [],
    "memdig": ["-m", "memdig", "run", "-o", "out.txt"],
    "every": ["-m", "memdig", "run", "-o", "out.txt", "--every", "1"],
    "memray": ["-m", "memray", "run", "--quiet", "--force", "-o", "out.bin"],
}


def measure(way, folder):
    """The program's seconds and peak, the command's seconds, and the command's usual size."""
    started, sizes = time.perf_counter(), []
    command = [sys.executable, *WAYS[way], "program.py"]
    with psutil.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                sizes.append(run.memory_info().rss)
            time.sleep(0.05)
        return *json.loads(run.stdout.read()), time.perf_counter() - started, median(sizes)


def compare(name, runs):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.py").write_text(START + PROGRAMS[name] + END)
        turns = [{way: measure(way, folder) for way in WAYS} for _ in range(runs)]
    plain, ours, every, memray = (
        [min(each) for each in zip(*(turn[way] for turn in turns), strict=True)] for way in WAYS
    )
    row = [
        f"{name}, {plain[0]:.1f} s and {plain[1] / MIB:.0f} MiB",
        *(f"{each[0] / plain[0]:.2f}" for each in (ours, every, memray)),
        f"{ours[2] - plain[2]:+.1f} s",
        *(f"{(each[1] - plain[1]) / MIB:+.1f} MiB" for each in (ours, memray)),
        f"{ours[3] / MIB:.0f} MiB",
    ]
    return row, (
        ours[0] <= min(MOST_TIME * plain[0], NOISE * memray[0])
        and ours[1] <= max(MOST_PEAK * plain[1], plain[1] + PEAK_SLACK)
        and ours[3] < MOST_SUPERVISOR
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROGRAM", default=list(PROGRAMS))
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    rows, are_met = zip(*(compare(name, options.runs) for name in options.names), strict=True)
    headers = ["program", "time", "with `--every 1`", "under memray", "whole", "peak"]
    headers += ["under memray", "supervisor"]
    print(tabulate(rows, headers, "github", disable_numparse=True))
    return not all(are_met)


if __name__ == "__main__":
    sys.exit(main())
