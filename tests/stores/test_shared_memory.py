"""Shared memory that the real cute-shm package made in another process."""

import os
import secrets
import subprocess
import sys
import tomllib
from pathlib import Path

import cute_shm
import numpy as np
import pytest
from stores.stored_checks import assert_stats, findings, rows, scan

import memdig
from memdig._stores.shm import segments

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks into /dev/shm")

PUBLISH = """
import sys, cute_shm, h5py, numpy as np
name, file = sys.argv[1:]
cute_shm.arrays_to_shm(name, {
    "x": np.arange(3000.0).reshape(3, 1000),
    "a": {"b": {"shape": np.arange(5, dtype="i2")}, "records": np.zeros(4, "i4,f8")},
}, persistent=True)
cute_shm.arrays_to_shm(name + ".plain", {"x": np.arange(3000.0), "a": {"b": np.ones(10, "u1")}},
    persistent=True)
with h5py.File(file, "w") as f:
    f.create_dataset("g/heat", data=np.ones(3)).attrs["unit"] = "K"
cute_shm.hdf5_to_shm(file, name + ".hdf5", persistent=True, progress=False)
"""
HELD = {"/x": 24_000, "/a/records": 48, "/a/b/shape": 10}


@pytest.fixture
def project(tmp_path):
    name = f"memdig-test-{secrets.token_hex(4)}"
    try:
        subprocess.run([sys.executable, "-c", PUBLISH, name, tmp_path / "f.h5"], check=True)
        yield name
    finally:
        for folder in ("/dev/shm", "/tmp/cute-shm"):
            for file in Path(folder).glob(f"cute-shm.{name}.*"):
                file.unlink()


def metadata(project):
    return Path(f"/tmp/cute-shm/cute-shm.{project}.toml")


def segment_of_x(project):
    return Path("/dev/shm", tomllib.loads(metadata(project).read_text())["x"]["shm_name"])


def test_a_project(project):
    report = scan(f"shm:{project}", analyze=True)
    assert {array.path: array.held_bytes for array in report.arrays} == HELD
    assert report.by_kind == {"shared": sum(HELD.values())}
    assert (report.arrays[0].shape, report.arrays[0].dtype) == ((3, 1000), "float64")
    assert_stats(report.arrays[0], np.arange(3000))
    assert_stats(rows(report)["/a/b/shape"], np.arange(5))
    assert rows(scan(f"shm:{project}.hdf5"))["/g/heat"].attrs == {"unit": "K"}
    assert scan(f"shm:{project}", exclude="/a").total_bytes == HELD["/x"]


def test_looking_from_a_process_that_exits_unlinks_nothing(project):
    segment = segment_of_x(project)
    code = f"""
import memdig, sys
for name in ({project!r}, {segment.name!r}, ""):
    memdig.scan("shm:" + name, analyze=True)
assert "multiprocessing.resource_tracker" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert segment.read_bytes() == np.arange(3000.0).tobytes()


@pytest.mark.parametrize("has_directory", [True, False])
def test_a_segment_rounded_up_to_a_page(project, monkeypatch, tmp_path, has_directory):
    segment = segment_of_x(project)
    os.truncate(segment, 24_576)
    if not has_directory:  # as on macOS
        monkeypatch.setattr(segments, "DIRECTORY", tmp_path / "absent")
    report = scan(f"shm:{project}", analyze=True)
    assert report.total_bytes - report.array_bytes == 576
    assert_stats(report.arrays[0], np.arange(3000))
    alone = scan(f"shm:/{segment.name}")
    assert (alone.by_kind, alone.arrays[0].shape) == ({"shared": 24_576}, None)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (os.unlink, "segment of /x .* is missing"),
        (lambda segment: os.truncate(segment, 8), "smaller than its metadata claims: 8 bytes"),
    ],
)
def test_a_stale_project(project, damage, message):
    listed = scan("shm:")
    assert rows(listed)[segment_of_x(project).name].shape == (3, 1000)
    assert project not in findings(listed, "stale")
    damage(segment_of_x(project))
    with pytest.raises(memdig.MemdigError, match=message):
        memdig.scan(f"shm:{project}", analyze=True)
    assert "/x" in findings(scan("shm:"), "stale")[project]
    assert scan(f"shm:{project}", exclude="/x").total_bytes == 58


def test_damaged_metadata(project):
    for text in ("[x", "x = 1", '[x]\nshm_name = "s"\nshape = [-1]\ndtype = "f8"'):
        metadata(project).write_text(text)
        with pytest.raises(memdig.MemdigError, match="its metadata"):
            memdig.scan(f"shm:{project}")
    assert project in findings(scan("shm:"), "unreadable")


@pytest.mark.parametrize("name", ["memdig-no-such-thing", "..", "a/b", "x" * 300])
def test_a_missing_name(name):
    with pytest.raises(memdig.MemdigError, match="no cute-shm project or shared-memory segment"):
        memdig.scan(f"shm:{name}")


def test_digging_the_attached_arrays_agrees(project):
    attached = cute_shm.shm_to_arrays(f"{project}.plain")
    report = memdig.dig(attached, analyze=True)
    assert report.by_kind["shared"] == scan(f"shm:{project}.plain").total_bytes == 24_010
    assert rows(report)["['x']['data']"].stats.mean == 1499.5
