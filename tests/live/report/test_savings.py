"""Each finding's fix is applied, and the saving is measured by tracemalloc."""

import re

import numpy as np
import pytest
from helpers import MB, Box, allocated, codes, row

import memdig


def noise(count):
    return np.random.default_rng(count).normal(size=count)


def check_saving(make, code, fix):
    obj, before = allocated(make)
    [finding] = [f for f in memdig.dig(obj, analyze=True).findings if f.code == code]
    fixed, after = allocated(lambda: fix(make(), finding))
    assert before - after == pytest.approx(finding.saving_bytes, rel=0.02)
    assert code not in codes(memdig.dig(fixed, analyze=True))
    return finding


def copy_each(views, finding):
    assert "`.copy()`" in finding.message
    return [view.copy() for view in views]


def two_ends():
    data = noise(MB // 8)
    return [data[:100], data[-100:]]


@pytest.mark.parametrize(
    ("make", "path"),
    [
        (lambda: [noise(MB // 8)[:10]], "[0]"),
        (two_ends, "[0]"),
        (lambda: [np.frombuffer(bytes(MB), count=4)], "[0]"),
        (lambda: [noise(5000)[:2] for _ in range(200)], "[*]"),
    ],
)
def test_pinned_buffer(make, path):
    assert check_saving(make, "pinned-buffer", copy_each).path == path


def test_a_buffer_that_something_else_uses_is_not_pinned():
    data, raw = noise(MB // 8), bytes(MB)
    for obj in (
        [data[:10], data],
        [data[:10], data[10:]],
        [np.frombuffer(raw, count=1), raw],
        [data[:10], memoryview(data)],
        np.broadcast_to(data, (9, len(data))),
    ):
        assert codes(memdig.dig(obj)) == []


def test_duplicate():
    def share(obj, finding):
        assert (finding.path, ".a;" in finding.message) == (".b", True)
        obj.b = obj.a
        return obj

    def make():
        nearly = noise(MB // 4)
        nearly[-1] += 1e-9
        return Box(a=noise(MB // 4), b=noise(MB // 4), nearly=nearly)

    check_saving(make, "duplicate", share)


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (lambda: np.arange(MB) % 100 - 50, "int8"),
        (lambda: np.arange(MB) % 256, "uint8"),
        (lambda: np.arange(MB) - 5, "int32"),
        (lambda: (np.arange(MB) % 256).astype(float), "uint8"),
        (lambda: noise(MB).astype("f4").astype("f8"), "float32"),
        (lambda: np.resize([1.0, np.nan, -np.inf], MB), "float16"),
        (lambda: np.resize([1.0, -0.0], MB), "float16"),
        (lambda: np.resize(np.array(["ab", "abc"], "U20"), MB // 10), "<U3"),
    ],
)
def test_downcast(make, dtype):
    def cast(array, finding):
        assert re.search(r"astype\('(.*)'\)", finding.message)[1] == dtype
        narrow = array.astype(dtype)
        assert narrow.astype(array.dtype).tobytes() == array.tobytes()
        return narrow

    check_saving(make, "downcast", cast)


def test_one_value_that_would_change_rules_a_downcast_out():
    for values, last in (
        (np.ones(MB), 1 + 1e-12),
        (np.ones(MB, "i8"), 2**40),
        (np.ones(MB), 1e300),
    ):
        values[-1] = last
        assert codes(memdig.dig(values, analyze=True)) == []


def test_healthy_objects_and_trivial_savings_get_no_finding():
    healthy = Box(a=noise(MB), b=noise(MB + 1).astype("f4"))
    healthy.trivia = [np.zeros(100), np.zeros(100), np.ones(1000)[:1]]
    assert memdig.dig(healthy, analyze=True).findings == ()


def test_data_is_read_only_on_request_and_the_largest_saving_comes_first():
    obj = Box(counts=np.arange(MB) % 7 + 1, head=noise(MB // 8)[:1], text=np.array(["a"]))
    assert codes(memdig.dig(obj)) == ["pinned-buffer"]
    assert row(memdig.dig(obj), ".counts").stats is None
    report = memdig.dig(obj, analyze=True)
    assert codes(report) == ["downcast", "pinned-buffer"]
    stats = row(report, ".counts").stats
    assert (stats.min, stats.max, row(report, ".text").stats) == (1, 7, None)
    assert (stats.mean, stats.std) == pytest.approx((obj.counts.mean(), obj.counts.std()))
    assert "downcast at .counts, saves 6.7 MiB" in repr(report)


def test_statistics_leave_masked_values_out():
    masked = np.ma.masked_greater(np.arange(300_000).reshape(3, -1) % 1000, 99)
    report = memdig.dig(masked, analyze=True)
    stats = row(report, "").stats
    assert (stats.max, stats.mean, stats.std) == pytest.approx((99, masked.mean(), masked.std()))
    assert codes(report) == []
