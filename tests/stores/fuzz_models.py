"""Scans damaged copies of model files: fuzz_models.py SEED ROUNDS FILE...

Each must give a report that adds up or a MemdigError, within 5 s and 1 GiB more of address space.
"""

import random
import resource
import signal
import sys
import warnings
from pathlib import Path

import psutil
from model_checks import check_sums

import memdig

NOTABLE = b"\0\1\x7f\x80\xff()]}012NRbQehjtu\x85\x86\x87\x88\x94"


def damaged(content, choose):
    content = bytearray(content)
    for _ in range(choose.choice((1, 1, 1, 2, 5))):
        at, other = choose.randrange(len(content)), choose.randrange(len(content))
        match choose.randrange(6):
            case 0:
                content[at] = choose.choice(NOTABLE)
            case 1:
                del content[at : at + choose.randrange(1, 9)]
            case 2:
                content[at:at] = content[other : other + choose.randrange(1, 40)]
            case 3 if (at := content.find(b"h", at)) >= 0:  # refer to another of a pickle's objects
                content[at + 1 : at + 2] = choose.randbytes(1)
            case _:
                content[at] ^= 1 << choose.randrange(8)
    return content


def main(seed, rounds, *names):
    cap = psutil.Process().memory_info().vms + (1 << 30)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    warnings.simplefilter("error")
    for name in names:
        choose, copy = random.Random(seed), Path(f"damaged{Path(name).suffix}")
        for _ in range(int(rounds)):
            copy.write_bytes(damaged(Path(name).read_bytes(), choose))
            signal.setitimer(signal.ITIMER_PROF, 5)
            try:
                report = memdig.scan(copy, analyze=True, sample=True)
            except memdig.MemdigError:
                continue
            check_sums(report)
            assert report.total_bytes == copy.stat().st_size
            repr(report)


if __name__ == "__main__":
    main(*sys.argv[1:])
