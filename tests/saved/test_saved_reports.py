import dataclasses
import datetime
import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
from report_samples import awkward_report, named_arrays, with_doubt

import memdig

VERSION_1 = Path(__file__).with_name("version-1.json")


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def reloaded(report, folder):
    report.save(folder / "report.json")
    return memdig.load(folder / "report.json")


def test_the_version_1_file_opens():
    """Never write this file again: it stands for the reports that users have saved."""
    report = memdig.load(VERSION_1)
    assert (report.total_bytes, report.array_bytes, report.logical_bytes) == (9700, 8500, 8400)
    assert report.by_kind == {"heap": 9200, "disk": 500}
    assert (report.complete, report.exact) == (False, False)
    weights, table = report.arrays
    assert (weights.path, weights.aliases, weights.is_view) == (".w", (".layers[0].w",), True)
    assert (weights.shape, weights.dtype, weights.held_bytes) == ((10, 100), "float64", 8000)
    assert weights.stats == memdig.Stats(min=-1, max=2.5, mean=0.5, std=math.inf, nan_count=3)
    assert table.storage == memdig.Storage(stored_bytes=500, chunks=(50,), filters=("gzip",))
    assert table.attrs == {"unit": "m", "range": (0, 9), "raw": b"\xff", "tags": ["a"]}
    assert table.value_counts == {7: 60, "x": 40}
    assert report.findings[0].saving_bytes == 4000
    shared, _, layers, link = report.root.children
    assert (shared.shared_by, link.link) == ((".w", ".layers[0].w"), "/elsewhere")
    assert (layers.children[0].count, layers.omitted_bytes) == (5, 40)


def test_a_report_comes_back_equal(tmp_path):
    data = np.arange(1000.0)
    report = memdig.dig({"a": data, "b": data[::2], "c": [data], "d": {1, 2}}, analyze=True)
    assert reloaded(report, tmp_path) == report
    assert reloaded(awkward_report(), tmp_path) == awkward_report()


def test_roles_and_the_process_come_back(tmp_path):
    roles = {
        "parameters": 2,
        "gradients": 0,
        "optimizer": 0,
        "buffers": 0,
        "activations": 0,
        "other": 0,
    }
    process = memdig.ProcessMemory(rss_bytes=9, parts={"objects": 2, "code": 7})
    report = dataclasses.replace(named_arrays(["x"]), by_role=roles, process=process)
    assert reloaded(report, tmp_path) == report
    assert (memdig.load(VERSION_1).by_role, memdig.load(VERSION_1).process) == ({}, None)


def test_the_totals_are_top_level_keys():
    report = memdig.dig([np.zeros(100)])
    document = strict_json(report.to_json())
    assert (document["format"], document["version"]) == ("memdig-report", 1)
    for name in ("total_bytes", "array_bytes", "logical_bytes", "by_kind", "complete", "exact"):
        assert document[name] == getattr(report, name)


def test_values_that_json_lacks_survive(tmp_path):
    attrs = {"z": 1 + 2j, "day": datetime.date(2020, 2, 29), "map": {1: (b"\0", -math.inf)}}
    stats = memdig.Stats(min=-math.inf, max=2**64 - 1, mean=math.nan, std=None)
    report = named_arrays(["x"])
    row = dataclasses.replace(report.arrays[0], attrs=attrs, stats=stats, value_counts={1.5: 2})
    report = dataclasses.replace(report, arrays=(row,))
    strict_json(report.to_json())
    (back,) = reloaded(report, tmp_path).arrays
    assert (back.attrs, back.value_counts) == (attrs, {1.5: 2})
    assert (back.stats.min, back.stats.max, back.stats.std) == (-math.inf, 2**64 - 1, None)
    assert math.isnan(back.stats.mean)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"])
def test_a_file_saved_again_by_another_program(tmp_path, encoding):
    report = named_arrays(["naïve 模型", "b"])
    text = json.dumps(json.loads(report.to_json()), indent=4, sort_keys=True, ensure_ascii=False)
    (tmp_path / "r.json").write_bytes(f"\n{text}\n".replace("\n", "\r\n").encode(encoding))
    assert memdig.load(tmp_path / "r.json") == report


def test_keys_from_a_later_release_are_ignored(tmp_path):
    document = json.loads(VERSION_1.read_text())
    for row in (document, document["arrays"][0], document["nodes"][0], document["findings"][0]):
        row["later"] = {"a": 1}
    (tmp_path / "r.json").write_text(json.dumps(document))
    assert memdig.load(tmp_path / "r.json") == memdig.load(VERSION_1)


def test_a_file_that_calls_itself_incomplete_is_believed(tmp_path):
    document = json.loads(named_arrays(["x"]).to_json()) | {"complete": False}
    (tmp_path / "r.json").write_text(json.dumps(document))
    assert not memdig.load(tmp_path / "r.json").complete
    assert not reloaded(with_doubt(named_arrays(["x"]), "estimate"), tmp_path).exact


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_every_truncation_is_called_one(tmp_path, encoding):
    content = VERSION_1.read_text().rstrip().encode(encoding)
    for length in range(5, len(content), 3):
        (tmp_path / "r.json").write_bytes(content[:length])
        with pytest.raises(memdig.MemdigError, match=r"r\.json is truncated"):
            memdig.load(tmp_path / "r.json")


def edited(**changes):
    return json.dumps(json.loads(VERSION_1.read_text()) | changes).encode()


def chain(depths):
    return [{"depth": depth, "path": "", "type": "", "retained_bytes": 1} for depth in depths]


BAD_FILES = {
    "is empty": b"",
    "it is not JSON": b"path,nbytes\n",
    "use memdig.scan": b"\x89HDF\r\n\x1a\n",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "lacks": b'{"a": 1}',
    "not a memdig report": b"[1]",
    "is a diff": edited(format="memdig-diff"),
    "it is nested too deeply": b"[" * 200_000,
    "over 64 levels": edited(nodes=chain(range(500))),
    "skips a depth": edited(nodes=chain([0, 2])),
    "one node of depth 0": edited(nodes=chain([0, 0])),
    "newer memdig": edited(version=2),
    "must be a number from 1": edited(version="1"),
    "merge conflict": b'{\n<<<<<<< HEAD\n "a": 1\n=======\n',
    "Extra data": edited() * 2,
    '"total_bytes" is missing': edited(total_bytes=None),
    '"total_bytes" must be a whole number': edited(total_bytes="9700"),
    '"total_bytes" is 1, but': edited(total_bytes=1),
    'the sum of "arrays" is 0': edited(arrays=[]),
    '"arrays" item 1: must be an object': edited(arrays=["@{path=.w}"]),
    "Exceeds the limit": b'{"total_bytes": ' + b"9" * 10_000 + b"}",
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_gets_its_cause(tmp_path, cause):
    (tmp_path / "r.json").write_bytes(BAD_FILES[cause])
    with pytest.raises(memdig.MemdigError, match=cause):
        memdig.load(tmp_path / "r.json")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "r.json", "wb") as stream:
        stream.write(b"{")
        stream.truncate(2**30 + 1)
    with pytest.raises(memdig.MemdigError, match="the limit for a saved report is 1 GiB"):
        memdig.load(tmp_path / "r.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("lead", ["\ufeff\ufeff", " " * 5000])
def test_what_comes_before_the_json(tmp_path, lead, encoding):
    (tmp_path / "r.json").write_bytes((lead + VERSION_1.read_text()).encode(encoding))
    assert memdig.load(tmp_path / "r.json") == memdig.load(VERSION_1)


def test_missing_files_and_folders(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"cannot read .*nothing\.json") as caught:
        memdig.load(tmp_path / "nothing.json")
    assert isinstance(caught.value, memdig.MemdigError)
    with pytest.raises(memdig.MemdigError, match="cannot write"):
        named_arrays(["x"]).save(tmp_path / "nowhere" / "r.json")
    with pytest.raises(memdig.MemdigError, match="directory"):
        memdig.load(tmp_path)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    import resource

    path = tmp_path / "r.json"
    path.write_text("old")
    report, limits = awkward_report(), resource.getrlimit(resource.RLIMIT_FSIZE)
    report.to_json()
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(memdig.MemdigError, match="too large"):
            report.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["r.json"])


def test_saving_keeps_a_link_and_a_mode(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.touch(0o640)
    link.symlink_to(real)
    named_arrays(["x"]).save(link)
    assert link.is_symlink()
    assert (real.stat().st_mode & 0o777, memdig.load(real).total_bytes) == (0o640, 2)
