"""Real libraries' objects whose memory the collector does not show, or that share a library's."""

import numpy as np
import pytest
from helpers import MB, allocated, codes, paths

import memdig
from memdig._live.adapters import scipy_


def assert_right(make, tolerance=0.05):
    obj, truth = allocated(make)
    report = memdig.dig(obj)
    assert report.total_bytes == pytest.approx(truth, rel=tolerance)
    assert report.exact


def test_structs_that_the_collector_does_not_track():
    msgspec = pytest.importorskip("msgspec")
    row = msgspec.defstruct("Row", ["name", "data"], gc=False)
    assert_right(lambda: [row(f"name {n}", b"x" * (n % 300)) for n in range(2000)])
    assert paths(memdig.dig(row("name", np.ones(3)))) == {".data"}


@pytest.mark.linux
@pytest.mark.parametrize("length", [1, 300, 100_000])
def test_a_serialiser_s_spare_room(length):
    orjson = pytest.importorskip("orjson")
    assert_right(lambda: [orjson.dumps([0] * length) for _ in range(20)])


@pytest.mark.linux
def test_spare_room_in_the_interpreter_s_own_pools():
    msgspec = pytest.importorskip("msgspec")
    assert_right(lambda: [msgspec.json.encode({"id": n, "x": "y" * 150}) for n in range(3000)])


def test_a_template_s_generated_code():
    environment = pytest.importorskip("jinja2").Environment()
    source = "text " * 4000 + "{{ name }}"
    assert_right(lambda: [environment.from_string(f"{n}{source}") for n in range(20)], 0.1)


def test_an_expression_is_not_charged_for_sympy_s_rules():
    sympy = pytest.importorskip("sympy")
    assert memdig.sizeof(sympy.Dummy(positive=True) + 1) < 10_000


def test_what_a_jitted_function_closes_over():
    jax = pytest.importorskip("jax")
    table = np.ones(MB // 4, np.float32)
    predict = jax.jit(lambda x: x * table)
    report = memdig.dig([predict, jax.numpy.tanh, jax.nn.relu])
    assert (report.array_bytes, codes(report)) == (MB, [])
    predict(1.0)
    assert codes(memdig.dig(predict)) == ["estimate"]


def test_a_superlu_field_that_is_no_matrix_is_not_taken_for_one(monkeypatch):
    sparse = pytest.importorskip("scipy.sparse")
    factors = pytest.importorskip("scipy.sparse.linalg").splu(sparse.identity(9, format="csc"))
    fields = scipy_._fields(factors)
    fields[12] = 4096
    monkeypatch.setattr(scipy_, "_fields", lambda _: fields)
    assert codes(memdig.dig(factors)) == ["estimate"]
