"""The objects of the accuracy benchmark. Each function makes one that nothing else refers to."""

import collections
import dataclasses
import io
import pickle
import sys
import tempfile

import numpy as np

CASES = {}


def uses(*imports, oracle="malloc"):
    """`oracle` names the allocator's account that sees the object's memory; see accuracy.py."""

    def add(make):
        make.imports, make.oracle = imports, oracle
        CASES[make.__name__] = make
        return make

    return add


def noise(*shape):
    return np.random.default_rng(7).standard_normal(shape)


def labelled(rows, columns=12):
    features = noise(rows, columns)
    return features, (np.sin(3 * features[:, 0]) + features[:, 1] * features[:, 2] > 0) * 1


def names(count):
    return [f"sensor/{n:08x}/temperature" for n in range(count)]


@dataclasses.dataclass
class Reading:
    station: str
    value: float
    serial: int


Point = collections.namedtuple("Point", "x y")


@uses(oracle="tracemalloc")
def python_instances():
    return [Reading(name, n / 3, n + 1000) for n, name in enumerate(names(30_000))]


@uses(oracle="tracemalloc")
def python_unpickled_instances():
    return pickle.loads(pickle.dumps(python_instances()))


@uses(oracle="tracemalloc")
def python_containers():
    points = [Point(n / 2, n + 500) for n in range(20_000)]
    return collections.OrderedDict(zip(names(20_000), points, strict=True)), set(
        range(9999, 29_999)
    )


@uses(oracle="tracemalloc")
def python_deep_chain():
    link = None
    for n in range(20_000):
        link = (link, n / 7)
    return link


@uses()
def python_streams():
    return io.BytesIO(noise(200_000).tobytes()), memoryview(bytearray(2_000_000))[:4]


@uses()
def python_callback():
    table = noise(500_000)
    return lambda x, scale=noise(250_000): table[x] * scale  # noqa: B008


@uses()
def numpy_pinning_view():
    return noise(1000, 1000)[3, :5]


@uses()
def numpy_windows():
    signal = noise(400_000)
    return [signal[start : start + 100_000] for start in range(0, 300_000, 10_000)]


@uses()
def numpy_unpickled():
    return pickle.loads(pickle.dumps({"a": noise(300_000), "b": noise(300, 500).T}))


@uses()
def numpy_ragged():
    return np.array([noise(5000 + n) for n in range(80)], dtype=object)[::7]


@uses()
def numpy_record_scalar():
    return np.zeros(100_000, [("t", "f8"), ("xyz", "f4", 3)])[5]


@uses()
def numpy_mapped_slice():
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.float32, "w+", shape=(1000, 1000))[:3]


@uses("sklearn.ensemble")
def sklearn_extra_trees():
    return (
        sys.modules["sklearn.ensemble"].ExtraTreesRegressor(20, random_state=1).fit(*labelled(4000))
    )


@uses("sklearn.ensemble")
def sklearn_boosting():
    model = sys.modules["sklearn.ensemble"].GradientBoostingClassifier(max_depth=8, n_estimators=40)
    return model.fit(*labelled(3000))


@uses("sklearn.ensemble")
def sklearn_isolation_forest():
    model = sys.modules["sklearn.ensemble"].IsolationForest(max_samples=4000, n_estimators=30)
    return model.fit(noise(4000, 5))


@uses("sklearn.neighbors")
def sklearn_ball_tree():
    return sys.modules["sklearn.neighbors"].BallTree(noise(40_000, 6), metric="manhattan")


@uses("sklearn.neighbors")
def sklearn_density():
    model = sys.modules["sklearn.neighbors"].KernelDensity()
    return model.fit(noise(40_000, 3), sample_weight=np.ones(40_000))


@uses("sklearn.neural_network")
def sklearn_perceptron():
    model = sys.modules["sklearn.neural_network"].MLPClassifier((300, 300), max_iter=2)
    return model.fit(*labelled(400))


@uses("scipy.sparse")
def scipy_block_and_diagonal():
    sparse = sys.modules["scipy.sparse"]
    return sparse.bsr_array(noise(600, 600) > 1.5), sparse.dia_array(np.triu(noise(400, 400)))


@uses("scipy.sparse", oracle="tracemalloc")
def scipy_dictionary_of_keys():
    return sys.modules["scipy.sparse"].dok_array(np.maximum(noise(500, 500) - 1, 0))


@uses("scipy.spatial")
def scipy_kd_tree():
    return sys.modules["scipy.spatial"].KDTree(noise(70_000, 2), leafsize=4)


@uses("scipy.sparse.linalg")
def scipy_factors():
    sparse = sys.modules["scipy.sparse"]
    bands = sparse.diags([1.0, -4.0, 1.0, 0.5], [-1, 0, 1, 60], (6000, 6000), "csc", complex)
    factors = sparse.linalg.splu(bands)
    assert factors.L.nnz
    return factors


@uses("pandas", "pyarrow")
def pandas_mixed():
    pd, rows = sys.modules["pandas"], 100_000
    columns = {
        "when": pd.date_range("2020", periods=rows, freq="s", tz="UTC"),
        "count": pd.array(np.arange(rows), "Int32"),
        "name": pd.array(names(rows), "string[pyarrow]"),
        "band": pd.cut(noise(rows), 9),
        "rare": pd.arrays.SparseArray(np.maximum(noise(rows), 0), fill_value=0),
    }
    return pd.DataFrame(columns)


@uses("pandas", oracle="tracemalloc")
def pandas_text_index():
    pd = sys.modules["pandas"]
    frame = pd.DataFrame(noise(50_000, 2), pd.Index(names(50_000), object))
    assert frame.loc[names(2)[1]].size
    return frame


@uses("pandas")
def pandas_looked_up_levels():
    pd = sys.modules["pandas"]
    series = pd.Series(noise(150_000), pd.MultiIndex.from_product([range(500), range(300)]))
    series = series.sample(frac=1, random_state=0)
    assert series.loc[3, 4]
    return series


@uses("pandas", oracle="tracemalloc")
def pandas_many_small_frames():
    return [sys.modules["pandas"].DataFrame({1: noise(50), 5: range(50)}) for _ in range(500)]


@uses("pandas", oracle="tracemalloc")
def pandas_object_head():
    return sys.modules["pandas"].DataFrame({"a": names(40_000), "b": 1.5}, dtype=object).iloc[:5]


@uses("pyarrow", "pandas")
def arrow_nested():
    pa = sys.modules["pyarrow"]
    codes = pa.array(names(40_000)).dictionary_encode()
    lists = pa.array([[n, n + 1] for n in range(40_000)])
    return pa.StructArray.from_arrays([codes, lists], ["code", "pair"]).slice(9, 3)


@uses("pyarrow.parquet", "pandas")
def arrow_from_parquet():
    pa, file = sys.modules["pyarrow"], io.BytesIO()
    pa.parquet.write_table(pa.table({"x": noise(150_000), "name": names(150_000)}), file)
    return pa.parquet.ParquetFile(file).read(use_threads=False)


@uses("pyarrow", "pandas")
def arrow_small_tables():
    pa = sys.modules["pyarrow"]
    return [pa.table({"id": [n], "tags": [["a", "b"]]}, metadata={"n": str(n)}) for n in range(900)]


@uses("pyarrow", "pandas")
def arrow_small_dictionaries():
    pa = sys.modules["pyarrow"]
    return [pa.array(["low", "high", str(n)]).dictionary_encode() for n in range(2000)]


@uses("pyarrow", "pandas")
def arrow_wide_from_pandas():
    frame = sys.modules["pandas"].DataFrame(noise(4, 2000), columns=names(2000))
    return sys.modules["pyarrow"].Table.from_pandas(frame)


@uses("pyarrow", "pandas")
def arrow_over_numpy_slice():
    return sys.modules["pyarrow"].array(noise(600_000)[100:110])


@uses("polars", oracle="resident")
def polars_frame():
    pl = sys.modules["polars"]
    frame = pl.select(n=pl.int_range(2_000_000))
    return frame.with_columns(half=pl.col("n") / 2, day=pl.col("n").cast(pl.Int32).cast(pl.Date))


@uses("xarray", "pandas")
def xarray_selection():
    xr = sys.modules["xarray"]
    field = xr.DataArray(noise(200, 60, 60), dims=("t", "y", "x"), coords={"t": np.arange(200)})
    return field.isel(t=0)


@uses("PIL.Image")
def pillow_images():
    image = sys.modules["PIL.Image"]
    return image.new("I;16", (900, 700)), image.fromarray(np.ones((800, 800), np.uint8))


@uses("PIL.Image")
def pillow_icons():
    return [sys.modules["PIL.Image"].new("RGB", (16, 16)).convert("P") for _ in range(500)]


@uses("torch", "torch._dynamo")
def torch_training_step():
    torch = sys.modules["torch"]
    model = torch.nn.TransformerEncoderLayer(128, 4, 512)
    optimiser = torch.optim.AdamW(model.parameters())
    model(torch.ones(8, 2, 128)).sum().backward()
    optimiser.step()
    return model, optimiser


@uses("torch")
def torch_activations():
    torch = sys.modules["torch"]
    nn = torch.nn
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.GELU(), nn.MaxPool2d(2))
    return model(torch.ones(8, 3, 64, 64)).square().mean()


@uses("torch")
def torch_checkpoint():
    torch, file = sys.modules["torch"], io.BytesIO()
    torch.save(torch.nn.LSTM(256, 256).bfloat16().state_dict(), file)
    return torch.load(io.BytesIO(file.getvalue()))


@uses("torch")
def torch_compressed_rows():
    return sys.modules["torch"].tensor(noise(900, 900)).relu().to_sparse_csr()


@uses("torch")
def torch_over_numpy_slice():
    return sys.modules["torch"].from_numpy(noise(700_000)[5:9])


@uses("torch")
def torch_to_numpy_slice():
    return sys.modules["torch"].ones(900_000)[:6].numpy()


@uses("jax.numpy")
def jax_parameters():
    jnp = sys.modules["jax.numpy"]
    return {"w": jnp.ones((700, 700)).block_until_ready(), "b": jnp.ones(9).block_until_ready()}
