"""ONNX, GGUF and .keras, each against what its own library loads."""

import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import helper, numpy_helper
from stores.model_checks import (
    assert_survives_damage,
    bytes_under,
    check_sums,
    forms,
    scan,
    tree_of,
)
from stores.stored_checks import assert_stats, findings, rows

import memdig

Quant = gguf.GGMLQuantizationType


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def disk_bytes(folder="."):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


ONNX_VALUES = {
    "fc.weight": noise(300, 100),
    "fc.half": noise(40, 30).astype(ml_dtypes.bfloat16),
    "ids": np.arange(500),
    "listed": noise(400),
    "/fc/Constant_output_0": noise(20, 20),
    "then.weight": noise(50, 10),
    "scale.value": noise(600),
}


def onnx_model():
    tensors = {name: numpy_helper.from_array(each, name) for name, each in ONNX_VALUES.items()}
    for name, kind in (("ids", onnx.TensorProto.INT64), ("listed", onnx.TensorProto.FLOAT)):
        tensors[name] = helper.make_tensor(name, kind, tensors[name].dims, ONNX_VALUES[name])
    nibbles = numpy_helper.from_array(np.ones((5, 3), ml_dtypes.int4), "nibbles")
    branch = helper.make_graph([], "then", [], [], [tensors.pop("then.weight")])
    constant = tensors.pop("/fc/Constant_output_0")
    del tensors["scale.value"]
    nodes = [
        helper.make_node("Constant", [], [constant.name], value=constant),
        helper.make_node("Constant", [], ["axes"], value=numpy_helper.from_array(np.ones(2))),
        helper.make_node("If", ["x"], ["y"], then_branch=branch),
        helper.make_node("Scaler", [], ["z"], "scale", value=ONNX_VALUES["scale.value"].tolist()),
    ]
    parts = numpy_helper.from_array(noise(3), "sparse"), numpy_helper.from_array(np.arange(3))
    graph = helper.make_graph(
        nodes,
        "main",
        [],
        [],
        [*tensors.values(), nibbles],
        sparse_initializer=[helper.make_sparse_tensor(*parts, [9, 9])],
    )
    return helper.make_model(graph)


ONNX_FORMS = {
    **{name: (each.shape, each.dtype.name, each.nbytes) for name, each in ONNX_VALUES.items()},
    "nibbles": ((5, 3), "int4", 8),
    "sparse": ((9, 9), "float32 sparse_coo", 36),
}
ONNX_LAYOUTS = {
    "inside": {},
    "one file": {"save_as_external_data": True, "location": "model.onnx_data"},
    "many files": {"save_as_external_data": True, "all_tensors_to_one_file": False},
}


@pytest.mark.parametrize("layout", ONNX_LAYOUTS)
def test_onnx(layout):
    onnx.save(onnx_model(), "model.onnx", **ONNX_LAYOUTS[layout])
    report = memdig.scan("model.onnx", analyze=True)
    check_sums(report)
    assert forms(report) == ONNX_FORMS
    assert (report.total_bytes, report.findings) == (disk_bytes(), ())
    for name, values in ONNX_VALUES.items():
        assert_stats(rows(report)[name], values.astype(float))
    assert rows(report)["fc.weight"].held_bytes == 120_000
    assert report.by_role["buffers"] == rows(report)["ids"].held_bytes == pytest.approx(872, abs=9)
    in_folder = scan(".")
    assert in_folder.total_bytes == disk_bytes()
    assert in_folder.by_role == report.by_role
    assert not any(change.is_array for change in memdig.diff(report, in_folder).changes)
    assert_each_file_answers_to_its_name()


def assert_each_file_answers_to_its_name():
    """As it did in budgets and baselines when these formats counted only by size."""
    np.save("other.npy", np.ones(9))  # so that no exclusion leaves a folder without weights
    report = scan(".")
    for name in os.listdir():
        size = os.path.getsize(name)
        assert bytes_under(report, name) == (size, size)
        assert scan(".", exclude=name).total_bytes == disk_bytes() - size


def test_a_real_onnx_model_shows_its_embedding_table_first():
    hub = pytest.importorskip("huggingface_hub")
    path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    report, model = scan(path), onnx.load(path)
    loaded = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    assert report.arrays[0].path == "embeddings.word_embeddings.weight"
    assert forms(report) == {n: (a.shape, a.dtype.name, a.nbytes) for n, a in loaded.items()}


def with_location(location):
    model = onnx.load("model/model.onnx", load_external_data=False)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            entry.value = location if entry.key == "location" else entry.value
    Path("model/model.onnx").write_bytes(model.SerializeToString())


@pytest.fixture
def external():
    Path("model").mkdir()
    model = onnx_model()
    del model.graph.node[2]
    onnx.save(model, "model/model.onnx", save_as_external_data=True, location="data")


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_data_may_not_lead_out(external, way):
    outside = Path("model/data").rename("data").resolve()
    Path("model/data").symlink_to(outside)
    with_location({"parent": "../data", "absolute": str(outside), "link": "data"}[way])
    with pytest.raises(memdig.MemdigError, match="leads out of the model's folder"):
        memdig.scan("model/model.onnx")


def test_external_data_that_is_linked_shared_longer_cut_or_missing(external):
    expected = memdig.scan("model/model.onnx")
    Path("snapshot").mkdir()
    for name in ("model.onnx", "data"):
        Path("snapshot", name).symlink_to(f"../model/{name}")
    assert memdig.scan("snapshot/model.onnx").arrays == expected.arrays
    shutil.copy("model/model.onnx", "model/twin.onnx")
    assert scan("model").total_bytes == disk_bytes("model")
    os.truncate("model/data", 1_000_000)
    assert findings(memdig.scan("model/model.onnx"), "unexplained")
    os.truncate("model/data", 1000)
    with pytest.raises(memdig.MemdigError, match="external data data is truncated"):
        memdig.scan("model/model.onnx")
    os.remove("model/data")
    with pytest.raises(memdig.MemdigError, match="external data 'data' is missing"):
        memdig.scan("model/model.onnx")


def write_gguf(name="model.gguf", **options):
    writer = gguf.GGUFWriter(name, "llama", **options)
    writer.add_token_list([f"token {at}" for at in range(3000)])
    writer.add_token_scores([0.5] * 3000)
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_tensor("output_norm.weight", noise(64))
    writer.add_tensor("token_embd.weight", noise(301, 64).astype("float16"))
    for at, kind in enumerate([Quant.Q4_0, Quant.Q8_0, Quant.BF16]):
        packed = gguf.quantize(noise(70, 64), kind)
        writer.add_tensor(f"blk.{at}.attn_q.weight", packed, raw_dtype=kind)
    writer.add_tensor("output.weight", np.ones((3, 144), "uint8"), raw_dtype=Quant.Q4_K)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return name


def gguf_forms(*names):
    return {
        each.name: (tuple(each.shape.tolist()[::-1]), each.tensor_type.name, each.n_bytes)
        for name in names
        for each in gguf.GGUFReader(name).tensors
    }


@pytest.mark.parametrize("order", gguf.GGUFEndian)
def test_gguf(order):
    report = scan(write_gguf(endianess=order), analyze=True, attrs=True)
    assert forms(report) == gguf_forms("model.gguf")
    assert_stats(rows(report)["token_embd.weight"], noise(301, 64).astype("float16"))
    assert report.by_role["parameters"] == report.array_bytes == report.logical_bytes
    assert report.parameter_count == 64 * (1 + 301 + 3 * 70) + 3 * 256
    assert report.root.attrs["general.architecture"] == "llama"
    assert tree_of(report)["<metadata tokenizer.ggml.tokens>"].retained_bytes > 3000 * 16
    assert not report.findings
    os.truncate("model.gguf", 1_000_000)
    assert findings(scan("model.gguf"), "unexplained")


def test_split_gguf_files_are_one_model():
    write_gguf(split_max_tensors=2)
    names = sorted(os.listdir())
    assert len(names) == 3
    by_file = {f"{file}/{name}": form for file in names for name, form in gguf_forms(file).items()}
    for source in (names[0], names[2], "."):
        report = memdig.scan(source)
        check_sums(report)
        assert forms(report) == (by_file if source == "." else gguf_forms(*names))
        assert report.total_bytes == disk_bytes()
    assert_each_file_answers_to_its_name()
    os.remove(names[1])
    with pytest.raises(memdig.MemdigError, match=f"{names[1]} is missing"):
        memdig.scan(names[0])


KERAS_SCRIPT = """
import pickle, keras, numpy as np
layers = keras.layers
model = keras.Sequential([
    keras.Input((8,)), layers.Dense(300), layers.BatchNormalization(),
    layers.Dense(4, dtype="bfloat16"), layers.Dense(1),
])
model.compile("adam", "mse")
model.optimizer.build(model.trainable_variables)
model.save("model.keras")
model = keras.saving.load_model("model.keras")
roles = {
    "parameters": model.trainable_weights,
    "buffers": model.non_trainable_weights,
    "optimizer": model.optimizer.variables,
}
values = {role: [keras.ops.convert_to_numpy(v) for v in each] for role, each in roles.items()}
with open("truth.pkl", "wb") as file:
    pickle.dump(values, file)
"""


@pytest.fixture(scope="module")
def saved_keras(tmp_path_factory):
    pytest.importorskip("jax")
    folder = tmp_path_factory.mktemp("keras")
    settings = os.environ | {"KERAS_BACKEND": "numpy", "KERAS_HOME": str(folder)}
    subprocess.run([sys.executable, "-c", KERAS_SCRIPT], cwd=folder, env=settings, check=True)
    return folder / "model.keras", pickle.loads((folder / "truth.pkl").read_bytes())


def test_keras(saved_keras):
    path, truth = saved_keras
    report = scan(path, analyze=True)
    expected = [(a.shape, a.dtype.name, a.nbytes) for each in truth.values() for a in each]
    assert sorted(forms(report).values()) == sorted(expected)
    for role, arrays in truth.items():
        assert report.by_role[role] == sum(each.nbytes for each in arrays)
    assert_stats(rows(report)["/layers/dense/vars/0"], truth["parameters"][0])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    repacked = scan("a.zip", analyze=True)
    assert forms(repacked) == forms(report)
    assert 0 < repacked.array_bytes < report.array_bytes
    assert_stats(rows(repacked)["/layers/dense/vars/0"], truth["parameters"][0])


def test_exports_are_a_folders_model_only_if_it_has_no_other(saved_keras):
    onnx.save(onnx_model(), "model.onnx")
    write_gguf()
    shutil.copy(saved_keras[0], ".")
    Path("settings.pkl").write_bytes(pickle.dumps({"seed": 0}))
    assert {path.split("/")[0] for path in rows(scan("."))} == {
        f"model.{suffix}" for suffix in ("onnx", "gguf", "keras")
    }
    safetensors.numpy.save_file({"fc.weight": noise(3)}, "model.safetensors")
    report = scan(".")
    assert (list(rows(report)), report.total_bytes) == (["fc.weight"], disk_bytes())
    assert tree_of(report)["model.onnx"].retained_bytes == os.path.getsize("model.onnx")


@pytest.mark.parametrize(
    ("name", "library"), [("onnx", "onnx"), ("gguf", "gguf"), ("keras", "h5py")]
)
def test_a_missing_library(monkeypatch, name, library):
    Path(f"model.{name}").write_bytes(b"anything")
    monkeypatch.setitem(sys.modules, library, None)
    message = f"needs {library}; install it with: pip install 'memdig[{name}]'"
    with pytest.raises(memdig.MemdigError) as caught:
        memdig.scan(f"model.{name}")
    assert str(caught.value).endswith(message)
    assert findings(scan("."), "unexplained")[f"model.{name}"].endswith(message)


def test_an_onnx_file_past_protobufs_limit():
    onnx.save(onnx_model(), "model.onnx")
    os.truncate("model.onnx", 2**31)
    with pytest.raises(memdig.MemdigError, match="more than 2,147,483,647 bytes"):
        memdig.scan("model.onnx")


@pytest.fixture
def samples(saved_keras):
    Path("samples").mkdir()
    model = onnx_model()
    del model.graph.initializer[0]
    onnx.save(model, "samples/model.onnx")
    write_gguf("samples/model.gguf")
    shutil.copy(saved_keras[0], "samples")
    return sorted(Path("samples").iterdir())


def test_every_cut_is_called_one(samples):
    for sample in samples:
        content = sample.read_bytes()
        for length in range(10, len(content), len(content) // 20):
            Path(sample.name).write_bytes(content[:length])
            with pytest.raises(memdig.MemdigError, match=r"^[^\n]*truncated[^\n]*$"):
                memdig.scan(sample.name)


@pytest.mark.linux
def test_random_damage(samples):
    assert_survives_damage(samples)


@pytest.mark.parametrize("layout", ONNX_LAYOUTS)
def test_a_loaded_onnx_model_has_the_same_rows(layout):
    onnx.save(onnx_model(), "model.onnx", **ONNX_LAYOUTS[layout])
    loaded = memdig.dig(onnx.load("model.onnx"))
    assert forms(loaded) == {f"<{name}>": form for name, form in ONNX_FORMS.items()}
    assert loaded.array_bytes == loaded.logical_bytes
    changes = memdig.diff(memdig.scan("model.onnx"), loaded).changes
    assert all(row.before_shape == row.after_shape for row in changes)
    bare = memdig.dig(onnx.load("model.onnx", load_external_data=False))
    assert rows(bare)["<fc.weight>"].held_bytes == (120_000 if layout == "inside" else 0)
