"""Adapters that are handed many objects at once give what ordinary adapters give."""

import numpy as np
import pytest

import memdig
from memdig._live import adapters
from memdig._live.adapters.batch import Batched, Rows


def handles(describe):
    """Instances of a new class with this adapter. Neighbours' claims overlap by half."""
    cls = type("Handle", (), {"__slots__": ("at", "note")})
    adapters._by_class[id(cls)] = cls, describe
    made = [cls() for _ in range(6)]
    for at, handle in enumerate(made):
        handle.at, handle.note = at, None if at % 2 else "x" * (100 + at)
    return made


def one(handle):
    return memdig.Contents(
        children={".note": handle.note},
        buffers=[(4096 + 500 * handle.at, 1000, "device:0")],
        overhead=handle.at,
        sealed=True,
        shape=(handle.at,),
        nbytes=1000,
    )


def many(batch):
    batch.one_by_one(one, [0])
    rest = batch.subset(range(1, len(batch.objects)))
    places = np.array([handle.at for handle in rest.objects], int)
    rest.children(".note", [handle.note for handle in rest.objects])
    rest.buffers(4096 + 500 * places, 1000, "device:0")
    rest.overhead(places)
    rest.rows = Rows(
        shapes=[(at,) for at in places.tolist()],
        dtypes=[None] * len(places),
        nbytes=[1000] * len(places),
        is_view=[False] * len(places),
        details=lambda at: one(rest.objects[at]),
    )


def test_a_batch_gives_the_report_that_single_objects_give():
    batched, single = handles(Batched(many)), handles(one)
    report, expected = memdig.dig(batched), memdig.dig(single)
    assert report.by_kind["device"] == 3500
    assert (report.root, report.arrays) == (expected.root, expected.arrays)
    assert memdig.sizeof(batched) == expected.total_bytes


def test_one_bad_object_does_not_spoil_its_batch():
    def fussy(batch):
        batch.buffers(0, 1000, "device:0")
        if any(handle.at == 4 for handle in batch.objects):
            raise ValueError("not this one")

    subject = handles(Batched(fussy))
    report = memdig.dig(subject)
    assert report.by_kind["device"] == 5000
    assert [(finding.code, finding.path) for finding in report.findings] == [("unmeasured", "[4]")]
    with pytest.warns(memdig.InexactWarning, match="not this one"):
        memdig.sizeof(subject)
