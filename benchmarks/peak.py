"""`watch().peak_bytes` beside memray's peak, and how often clean code fails a check.

    python benchmarks/peak.py [--runs 200]

Each measurement has a process of its own, and comes after a small run of the same work, so that
imports and the libraries' code are not in it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from tabulate import tabulate

import memdig
from memdig.testing import BudgetError, assert_no_leak, assert_peak


def pandas_join(scale):
    import pandas as pd

    rng, rows = np.random.default_rng(0), int(3_000_000 * scale)
    sales = pd.DataFrame({"shop": rng.integers(0, 1000, rows), "price": rng.random(rows)})
    shops = pd.DataFrame(rng.random((1000, 8))).add_prefix("x").assign(shop=range(1000))
    return lambda: sales.merge(shops, on="shop").sort_values("price").groupby("shop").mean()


def sklearn_pca(scale):
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures, StandardScaler

    data = np.random.default_rng(0).random((int(100_000 * scale), 20))
    return lambda: make_pipeline(PolynomialFeatures(), StandardScaler(), PCA(10)).fit(data)


def scipy_filter(scale):
    from scipy.signal import fftconvolve

    image = np.random.default_rng(0).random((int(3000 * scale), 3000))
    return lambda: fftconvolve(image, np.ones((31, 31)))


def torch_step(scale):
    import torch

    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4)
    optimizer, batch = torch.optim.Adam(model.parameters()), torch.rand(int(50 * scale), 128, 256)

    def step():
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return step


WORKLOADS = {
    "a pandas join, sort and group-by": pandas_join,
    "a scikit-learn pipeline's fit": sklearn_pca,
    "a scipy convolution": scipy_filter,
    "a transformer's training step": torch_step,
    (UNFRAGMENTED := "the same, with `MALLOC_MMAP_THRESHOLD_=65536`"): torch_step,
}


def by_memdig(work):
    with memdig.watch() as block:
        work()
    return block.peak_bytes


def by_memray(work):
    import memray

    with tempfile.TemporaryDirectory() as folder:
        with memray.Tracker(file := Path(folder, "allocations")):
            work()
        return memray.FileReader(file).metadata.peak_memory


def in_a_child(workload, tool):
    command = [sys.executable, __file__, "--child", workload, tool]
    settings = os.environ | (
        {"MALLOC_MMAP_THRESHOLD_": "65536"} if workload == UNFRAGMENTED else {}
    )
    return int(subprocess.run(command, env=settings, stdout=subprocess.PIPE, check=True).stdout)


def false_failures(runs):
    import pandas as pd

    frame = pd.DataFrame({"key": np.arange(100_000) % 50, "name": map(str, range(100_000))})

    def clean():
        return frame.groupby("key")["name"].max().to_dict(), np.ones(5_000_000).sum()

    def under_a_limit():
        with assert_peak("60 MB"):
            clean()

    for name, check in (
        ("assert_no_leak", lambda: assert_no_leak(clean)),
        ("assert_peak", under_a_limit),
    ):
        failures = 0
        for _ in range(runs):
            try:
                check()
            except BudgetError:
                failures += 1
        print(f"{name}: {failures} false failures in {runs} runs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        workload, tool = options.child
        WORKLOADS[workload](0.02)()
        print({"memdig": by_memdig, "memray": by_memray}[tool](WORKLOADS[workload](1)))
        return
    rows = []
    for workload in WORKLOADS:
        ours, theirs = in_a_child(workload, "memdig"), in_a_child(workload, "memray")
        rows.append([workload, *map(memdig.format_size, (ours, theirs)), f"{ours / theirs:.2f}"])
    print(
        tabulate(rows, ["workload", "memdig", "memray", "ratio"], "github", disable_numparse=True)
    )
    false_failures(options.runs)


if __name__ == "__main__":
    main()
