"""A process's peak and children, saved, pickled and shown."""

import dataclasses
import json
import pickle

import pytest

import memdig

MIB = 1 << 20
PEAK = memdig.Peak(
    rss_bytes=90 * MIB,
    seconds=1.5,
    line="job.py:3",
    rises={"job.py:3": 80 * MIB},
    holders=(memdig.Growth(path="__main__.table", delta_bytes=70 * MIB),),
)


def report(**fields):
    children = tuple(
        memdig.ChildProcess(
            pid=rank, command=f"python work.py {rank}", rss_bytes=9 * MIB, private_bytes=rank * MIB
        )
        for rank in (1, 2, 3)
    )
    process = memdig.ProcessMemory(
        rss_bytes=9, parts={"code": 9}, children=children, with_children_bytes=20 * MIB, **fields
    )
    return dataclasses.replace(memdig.dig([]), process=process)


def test_they_survive_saving_and_pickling(tmp_path):
    (original := report(peak=PEAK)).save(tmp_path / "run.json")
    assert memdig.load(tmp_path / "run.json").process == original.process
    assert pickle.loads(pickle.dumps(original)).process == original.process


def test_a_damaged_peak_is_named(tmp_path):
    document = json.loads(report(peak=PEAK).to_json())
    document["process"]["peak"]["seconds"] = "soon"
    (tmp_path / "run.json").write_text(json.dumps(document))
    with pytest.raises(memdig.MemdigError, match='"peak" "seconds" must be a number'):
        memdig.load(tmp_path / "run.json")


def test_like_children_share_a_line():
    text = report().table()
    assert "With 3 child processes 20.0 MiB" in text
    assert "×3: 1.0 MiB to 3.0 MiB private each, 6.0 MiB in all" in text
