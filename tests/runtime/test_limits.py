import psutil
import pytest
from fake_cgroups import fake_proc

from memdig._runtime.linux import limits

pytestmark = pytest.mark.linux
GIB = 1 << 30


@pytest.mark.parametrize("mounted", ["/", "/pod"])
@pytest.mark.parametrize("version", [1, 2])
def test_room_is_what_a_parent_s_limit_leaves_once_the_cache_is_dropped(
    version, mounted, tmp_path, monkeypatch
):
    figures = {"limit": 4 * GIB, "used": 3 * GIB, "cached": GIB}
    proc = fake_proc(tmp_path, version=version, mounted=mounted, **figures)
    monkeypatch.setattr(limits, "PROC", proc)
    [group] = limits.cgroups()
    assert (group.limit_bytes, limits.room_bytes([group])) == (4 * GIB, 2 * GIB)


@pytest.mark.parametrize("version", [1, 2])
def test_without_a_limit_room_is_the_machine_s(version, tmp_path, monkeypatch):
    proc = fake_proc(tmp_path, version=version, limit=None, used=GIB, available=5 * GIB)
    monkeypatch.setattr(limits, "PROC", proc)
    assert (limits.cgroups(), limits.room_bytes([])) == ([], 5 * GIB)


def test_without_proc_room_is_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PROC", str(tmp_path))
    assert limits.room_bytes(limits.cgroups()) is None


def test_this_machine_has_some_room():
    assert 0 < limits.room_bytes(limits.cgroups()) <= psutil.virtual_memory().total
