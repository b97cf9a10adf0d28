"""Workers that only read their parent's data, and still end up with a copy each.

memdig run examples/forked_workers.py          # names `captions`
memdig run examples/forked_workers.py fixed    # an array has no reference counts to write
"""

import multiprocessing
import sys
import time

import numpy as np

EPOCHS, WORKERS = 5, 2

captions = [f"a photograph of item {number:>180}" for number in range(400_000)]
if "fixed" in sys.argv:
    captions = np.array(captions, "S")


def train(rank):
    for _ in range(EPOCHS):
        sum(map(len, captions))
        time.sleep(1)  # stands for the model's work


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(WORKERS) as pool:
        pool.map(train, range(WORKERS))
