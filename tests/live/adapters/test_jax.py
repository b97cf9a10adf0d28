import gc

import numpy as np
import pytest
from helpers import codes, row

import memdig

jax = pytest.importorskip("jax")


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def test_arrays_have_rows_and_share_with_their_numpy_views():
    weights = jax.numpy.arange(250_000.0).reshape(500, 500)
    report = memdig.dig({"w": weights}, analyze=True)
    found = row(report, "['w']")
    assert (found.shape, found.dtype, found.held_bytes) == ((500, 500), "float32", 10**6)
    assert (found.stats.max, weights._npy_value) == (249_999, None)
    both = memdig.dig([weights, np.asarray(weights)])
    assert (both.array_bytes, both.exact) == (10**6, True)


@pytest.mark.linux
@pytest.mark.parametrize(("start", "length"), [(0, 1024), (1600, 1024), (1600, 1)])
def test_a_batch_that_keeps_its_dataset_alive_is_not_called_exact(start, length):
    dataset = np.zeros(10**6, np.float32)
    start += -dataset.ctypes.data % 64 // 4
    batch = jax.device_put(dataset[start : start + length])
    assert batch.unsafe_buffer_pointer() == dataset[start:].ctypes.data
    assert codes(memdig.dig(batch)) == ["estimate"]
    both = memdig.dig([batch, dataset])
    assert (both.array_bytes, both.exact) == (dataset.nbytes, True)


@pytest.mark.parametrize("length", [0, 1, 5, 6, 1000, 32_768, 10**6, 10**7])
def test_an_array_with_memory_of_its_own_is_exact(length):
    ones = jax.numpy.ones(length)
    copied = jax.numpy.array(np.ones(length, np.uint8))
    report = memdig.dig([ones, copied, *jax.jit(lambda x: (x + 1, x * 3))(ones)])
    assert (report.array_bytes, report.exact) == (13 * length, True)


def test_looking_leaves_no_array_behind():
    def count():
        gc.collect()
        return sum(type(obj) is type(arrays[0]) for obj in gc.get_objects())

    arrays = [jax.device_put(np.ones(3, np.float32)).block_until_ready() for _ in range(50)]
    before = count()
    assert {array.stats.max for array in memdig.dig(arrays, analyze=True).arrays} == {1}
    assert count() <= before


def test_a_deleted_array_holds_nothing():
    array = jax.numpy.ones(1000)
    array.delete()
    report = memdig.dig(array, analyze=True)
    assert (report.array_bytes, report.exact) == (0, True)


def test_a_tree_s_structure_keeps_its_static_fields():
    table = np.ones(125_000)
    structure = jax.tree_util.tree_structure(jax.tree_util.Partial(lambda at: table[at], 1))
    report = memdig.dig(structure)
    assert (report.array_bytes, report.exact) == (10**6, True)


def test_a_jitted_function_keeps_its_attributes():
    function = jax.jit(lambda x: x)
    function.table = np.ones(125_000)
    assert row(memdig.dig(function), ".table").held_bytes == 10**6


def test_keys_and_settings_raise_no_alarm():
    array = jax.numpy.ones(2, "bfloat16")
    things = [jax.random.key(0), array, array.sharding, jax.devices(), jax.jit(abs), jax.nn.relu]
    assert (
        memdig.dig([*things, jax.tree_util.tree_structure({"a": 1})], analyze=True).findings == ()
    )
