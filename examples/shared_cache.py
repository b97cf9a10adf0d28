"""A cache of training samples that worker processes share, and what each of them really holds.

    python examples/shared_cache.py

Pickle refuses the cache, and `sys.getsizeof` sees almost none of it. memdig counts each buffer
once, as shared memory, although every buffer is reached both as a `multiprocessing.Array` and as a
numpy view.
"""

import ctypes
import math
import multiprocessing
import pickle
import sys

import numpy as np

import memdig


class SampleCache:
    """Serves random samples, and loads a new set after every `reads_per_fill` reads.

    `load(count, fill_number)` returns inputs and targets, each of shape (count, channels, length).
    Hand the cache to a worker as an argument of `Process`.
    """

    def __init__(self, load, *, samples, channels, length, reads_per_fill, context=multiprocessing):
        self.load, self.reads_per_fill = load, reads_per_fill
        self.shapes = {
            "inputs": (samples, channels, length),
            "targets": (samples, channels, length),
            "input_limits": (channels, 2),
            "target_limits": (channels, 2),
        }
        # One lock guards all the buffers, so that a reader never sees half of a refill.
        self.lock = context.RLock()
        self.buffers = {
            name: context.Array(ctypes.c_float, math.prod(shape), lock=self.lock)
            for name, shape in self.shapes.items()
        }
        self.reads = context.Value(ctypes.c_int64, 0, lock=self.lock)
        self.fills = context.Value(ctypes.c_int64, 0, lock=self.lock)
        self._make_views()
        self._refill()

    def read(self, rng):
        """A random input and its target, each channel scaled to run from 0 to 1."""
        with self.lock:
            if self.reads.value == self.reads_per_fill:
                self._refill()
            self.reads.value += 1
            at = rng.integers(len(self.inputs))
            return (
                _scaled(self.inputs[at], self.input_limits),
                _scaled(self.targets[at], self.target_limits),
            )

    def _refill(self):
        self.inputs[:], self.targets[:] = self.load(len(self.inputs), self.fills.value)
        for values, limits in (self.inputs, self.input_limits), (self.targets, self.target_limits):
            limits[:, 0], limits[:, 1] = values.min(axis=(0, 2)), values.max(axis=(0, 2))
        self.reads.value = 0
        self.fills.value += 1

    def _make_views(self):
        for name, shape in self.shapes.items():
            view = np.frombuffer(self.buffers[name].get_obj(), np.float32)
            setattr(self, name, view.reshape(shape))

    # Starting a worker would pickle the views as private copies, so each worker makes its own.
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name not in self.shapes}

    def __setstate__(self, state):
        vars(self).update(state)
        self._make_views()


def _scaled(values, limits):
    low, high = limits[:, :1], limits[:, 1:]
    return (values - low) / np.where(high > low, high - low, 1)


CHANNELS, LENGTH = 3, 1024


def noisy_waves(count, fill_number):
    """Stands in for a slow read from disk: noisy waves, and the clean ones to learn from them."""
    rng = np.random.default_rng(fill_number)
    clean = np.sin(np.linspace(0, 20, LENGTH) + rng.uniform(0, 6, (count, CHANNELS, 1)))
    return clean + rng.normal(0, 0.1, clean.shape), clean


def work(cache, number, reads, results):
    rng = np.random.default_rng(number)
    for _ in range(reads):
        cache.read(rng)
    results.put((f"worker {number}", memdig.dig(cache)))


def run(start_method="spawn", workers=2, reads=250):
    """Returns the cache after the workers have read from it, and each worker's report on it."""
    context = multiprocessing.get_context(start_method)
    sizes = {"samples": 256, "channels": CHANNELS, "length": LENGTH}
    cache = SampleCache(noisy_waves, **sizes, reads_per_fill=100, context=context)
    results = context.Queue()
    processes = [
        context.Process(target=work, args=(cache, number, reads, results))
        for number in range(workers)
    ]
    for process in processes:
        process.start()
    reports = dict(sorted(results.get(timeout=60) for _ in processes))
    for process in processes:
        process.join()
    return cache, reports


def main():
    cache, reports = run()
    print(f"The cache was filled {cache.fills.value} times.")
    print(f"sys.getsizeof: {sys.getsizeof(cache)} bytes")
    try:
        pickle.dumps(cache)
    except RuntimeError as error:
        print(f"pickle: {error}")
    for name, report in reports.items():
        print(f"\n{name}\n{report}")


if __name__ == "__main__":
    main()
