"""Scans damaged copies of model files: fuzz_models.py SEED ROUNDS FILE_OR_FOLDER...

Each must give a report that adds up or a MemdigError, within 5 s and 1 GiB more of address space.
"""

import random
import resource
import shutil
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


def damaged_copy(source, choose):
    """The copy, and its size. Of a folder, one file is damaged."""
    copy = Path(f"damaged{source.suffix}")
    if source.is_file():
        return copy, copy.write_bytes(damaged(source.read_bytes(), choose))
    shutil.rmtree(copy, ignore_errors=True)
    files = sorted(file for file in shutil.copytree(source, copy).rglob("*") if file.is_file())
    file = choose.choice([file for file in files if file.stat().st_size > 50])
    file.write_bytes(damaged(file.read_bytes(), choose))
    return copy, sum(file.stat().st_size for file in files)


def main(seed, rounds, *names):
    for name in names:  # so that the cap comes after each library has started its threads
        memdig.scan(name, analyze=True)
    cap = psutil.Process().memory_info().vms + (1 << 30)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    warnings.simplefilter("error")
    for name in names:
        choose = random.Random(seed)
        for _ in range(int(rounds)):
            copy, size = damaged_copy(Path(name), choose)
            signal.setitimer(signal.ITIMER_PROF, 5)
            try:
                report = memdig.scan(copy, analyze=True, sample=True)
            except memdig.MemdigError as error:
                assert "\n" not in str(error)
                continue
            check_sums(report)
            assert report.total_bytes == size
            repr(report)


if __name__ == "__main__":
    main(*sys.argv[1:])
