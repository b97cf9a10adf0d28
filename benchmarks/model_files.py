"""How long `scan` takes on model files, and how much memory: python benchmarks/model_files.py

It writes one 2 GB file at a time to the temporary folder. Each scan runs in a fresh interpreter,
and its time is that of the CPU.
"""

import argparse
import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import joblib
import numpy as np
import safetensors.numpy
import torch
from tabulate import tabulate

MOST_SECONDS, MOST_MEGABYTES = 1, 100
ARRAYS = 200

SCAN = """
import json, re, sys, time
import memdig
start = time.thread_time()
report = memdig.scan(sys.argv[1], analyze=sys.argv[2] == "True")
seconds = time.thread_time() - start
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps([seconds, peak * 1024 / 1e6, report.logical_bytes]))
"""


def scanned(path, analyze=False):
    command = [sys.executable, "-c", SCAN, path, str(analyze)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def with_pickle(protocol):
    def write(value, path):
        with open(path, "wb") as stream:
            pickle.dump(value, stream, protocol)

    return write


def with_torch(**options):
    def write(arrays, path):
        torch.save({name: torch.from_numpy(each) for name, each in arrays.items()}, path, **options)

    return write


WRITERS = {
    "pickle, protocol 5": with_pickle(5),
    "joblib": joblib.dump,
    "torch.save": with_torch(),
    "torch.save, legacy": with_torch(_use_new_zipfile_serialization=False),
    "safetensors": safetensors.numpy.save_file,
}
CROWDS = {
    "terms in a vocabulary": lambda count: {f"term {at}": at for at in range(count)},
    "small dicts": lambda count: [{"id": at, "score": 0.5} for at in range(count)],
    "small arrays": lambda count: [np.ones(3) for _ in range(count)],
}


def large_files(path, total_bytes):
    # Overlapping windows on one array make a large file from little memory.
    length = total_bytes // ARRAYS // 4
    noise = np.random.default_rng(0).standard_normal(length + ARRAYS, dtype=np.float32)
    arrays = {f"layers.{at}.weight": noise[at : at + length] for at in range(ARRAYS)}
    for name, write in WRITERS.items():
        write(arrays, path)
        seconds, megabytes, logical_bytes = scanned(path)
        assert logical_bytes == 4 * length * ARRAYS
        verdict = "met" if seconds < MOST_SECONDS and megabytes < MOST_MEGABYTES else "MISSED"
        yield name, seconds, megabytes, *scanned(path, analyze=True)[:2], verdict


def crowded_files(path, counts):
    for name, make in CROWDS.items():
        row = [name]
        for count in counts:
            with_pickle(5)(make(count), path)
            seconds, megabytes, _ = scanned(path)
            row.append(seconds)
        yield *row, round(megabytes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="a factor for every size")
    scale = parser.parse_args().scale
    counts = [int(count * scale) for count in (30_000, 100_000, 300_000)]
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "model"))
        headers = [f"{2 * scale:g} GB file", "s", "MB", "analyze, s", "analyze, MB", "1 s, 100 MB"]
        formats = ["", ".2f", ".0f", ".1f", ".0f", ""]
        print(tabulate(large_files(path, int(2e9 * scale)), headers, "github", floatfmt=formats))
        headers = ["Pickle of", *(f"{count:,}, s" for count in counts), "the last, MB"]
        print(f"\n{tabulate(crowded_files(path, counts), headers, 'github', floatfmt='.2f')}")


if __name__ == "__main__":
    main()
