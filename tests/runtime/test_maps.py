import mmap
import subprocess
import sys

import psutil
import pytest

from memdig._runtime.linux import maps
from memdig._runtime.ndarrays import address_of

pytestmark = pytest.mark.linux


@pytest.mark.parametrize("name", ["plain", "two  words", "café", "\udcff\r"])
def test_a_mapped_file_is_found_under_its_name(tmp_path, name):
    (path := tmp_path / name).write_bytes(bytes(3 * mmap.PAGESIZE))
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as mapped:
        start, mapped[0] = address_of(mapped), 1
        region = maps.find(maps.lines(), start + len(mapped) - 1)
        details = dict(maps.detailed())[region]
    assert (region.start, region.stop, region.name) == (start, start + 3 * mmap.PAGESIZE, str(path))
    assert region.is_copy_on_write and not region.is_shared_memory
    assert (details.size(b"Anonymous"), details.size(b"Unheard_of")) == (mmap.PAGESIZE, 0)
    assert maps.find(maps.lines(), 1) is None


def test_another_process_s_mappings_agree_with_psutil():
    code = "import mmap; m = mmap.mmap(-1, 1 << 20); m[:] = bytes(1 << 20); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], **pipes) as child:
        child.stdout.readline()
        found = list(maps.detailed(child.pid))
        truth = psutil.Process(child.pid).memory_maps(grouped=False)
        child.communicate(b"\n")
    shared = [details.size(b"Rss") for region, details in found if region.is_shared_memory]
    assert shared == [each.rss for each in truth if "/dev/zero" in each.path] == [1 << 20]
