"""A program that digs while another thread resizes, replaces and closes what it digs.

That thread puts nothing but 7, or the zeros of new memory, where a reader may look.
"""

import itertools
import mmap
import os
import subprocess
import sys
import threading
import time
from multiprocessing.shared_memory import SharedMemory

import numpy as np

import memdig

LENGTH = 20_000


def run(digs):
    """In a process of its own, where glibc unmaps freed blocks at once, so that a fault shows.

    Returns how many of the digs gave statistics.
    """
    command = [sys.executable, __file__, str(digs)]
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_PERTURB_": "1"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


def resize_an_array(held):
    held[:] = [values := np.full(LENGTH, 7.0)]
    for length in 10, LENGTH, 3 * LENGTH:
        yield
        values.resize(length, refcheck=False)


def close_a_mapping(held):
    with mmap.mmap(-1, 8 * LENGTH) as mapping:
        held[:] = [np.ndarray(LENGTH, float, mapping)]
        held[0][:] = 7
        yield


def close_a_segment(held):
    segment = SharedMemory(create=True, size=8 * LENGTH)
    segment.unlink()
    held[:] = [np.ndarray(LENGTH, float, segment.buf)]
    held[0][:] = 7
    yield
    segment.close()


def change_a_tensor(held):
    import torch

    held[:] = [tensor := torch.full([LENGTH], 7.0)]
    for length in 4 * LENGTH, 2 * LENGTH:
        yield
        tensor.data = torch.full([length], 7.0)
    yield
    tensor.untyped_storage().resize_(0)
    yield
    # Only the first half of this storage is in view, so resizing shows no unwritten memory.
    tensor.data = torch.full([2 * LENGTH], 7.0)[:LENGTH]
    yield
    tensor.data.resize_(5 * LENGTH)


def take_a_training_step(held):
    import torch

    held[:] = weights = [torch.full([10], 7.0, requires_grad=True) for _ in range(3)]
    held.append(sum((weight * 0).abs().sum() for weight in weights))
    yield
    held[-1].backward()
    yield
    for weight in weights:
        weight.grad = None


def main(digs):
    import torch

    torch.set_num_threads(1)
    changes = [resize_an_array, change_a_tensor, close_a_mapping, change_a_tensor, close_a_segment]
    changes.append(take_a_training_step)
    held, done, failures, read = [], threading.Event(), [], 0

    def keep_changing():
        for change in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(changes)):
            for _ in change(held):
                time.sleep(0.001)

    threading.excepthook = failures.append
    sys.setswitchinterval(1e-4)
    thread = threading.Thread(target=keep_changing, daemon=True)
    thread.start()
    for _ in range(int(digs)):
        report = memdig.dig(held, analyze=True)
        assert 0 <= report.array_bytes <= report.total_bytes < 100 * LENGTH, report
        for stats in filter(None, (array.stats for array in report.arrays)):
            assert {stats.min, stats.max} <= {0, 7} and not stats.nan_count, stats
            read += 1
    done.set()
    thread.join()
    assert not failures, failures
    print(read)


if __name__ == "__main__":
    main(*sys.argv[1:])
