"""A bad file gets one clear error, in little time and memory."""

import bz2
import gc
import io
import json
import pickle
import zipfile
import zlib
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from sklearn.tree import DecisionTreeClassifier
from stores.model_checks import assert_survives_damage, dump, scan

import memdig
from memdig._stores.models import limits


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plain_samples():
    arrays = {"a.0.w": np.arange(300.0), "a.1.w": np.ones((2, 3), "i1")}
    frame = pd.DataFrame({"x": [1.5, 2], "s": ["a", "b"], "c": pd.Categorical([1, 2]), "y": 2.5})
    tree = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    value = [arrays, frame, tree, np.array([{1}, None]), np.zeros(1, "M8[s],2i1"), np.int8(1)]
    dump(value, "samples/5.pkl")
    dump(value, "samples/2.pkl", protocol=2)
    joblib.dump(value, "samples/plain.joblib")
    for codec in ("zlib", "gzip", "bz2", "xz", "lz4"):
        joblib.dump(arrays, f"samples/{codec}.joblib", compress=codec)
    frame.to_pickle("samples/frame.pkl.zip")
    safetensors.numpy.save_file(arrays, "samples/model.safetensors")


def torch_samples():
    torch = pytest.importorskip("torch")
    tensors = [torch.nn.Linear(2, 300), torch.ones(9)[2:], torch.eye(2).to_sparse()]
    dump(tensors, "samples/2.pkl", protocol=2)
    torch.save(tensors, "samples/zip.pt")
    torch.save(tensors, "samples/legacy.pt", _use_new_zipfile_serialization=False)
    torch.export.save(torch.export.export(tensors[0], (torch.ones(2),)), "samples/model.pt2")


@pytest.fixture(params=[plain_samples, torch_samples])
def samples(request):
    Path("samples").mkdir()
    request.param()
    return sorted(Path("samples").iterdir())


def test_every_cut_is_called_one(samples):
    for sample in samples:
        content = sample.read_bytes()
        for length in (*range(50, len(content), len(content) // 20), len(content) - 1):
            Path(sample.name).write_bytes(content[:length])
            with pytest.raises(memdig.MemdigError, match="truncated"):
                memdig.scan(sample.name)


@pytest.mark.linux
def test_random_damage_under_a_cap_on_memory_and_time(samples):
    assert_survives_damage(samples)


def tensor_file(data=bytes(8), **tensors):
    header = json.dumps(tensors).replace('"twin"', '"a"').encode()
    return len(header).to_bytes(8, "little") + header + data


def entry(start, stop, shape=(1,), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, stop]}


def torch_zip(change):
    torch = pytest.importorskip("torch")
    saved, changed = io.BytesIO(), io.BytesIO()
    torch.save(torch.ones(77), saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(changed, "w") as new:
        members = {name.partition("/")[2]: old.read(name) for name in old.namelist()}
        for name, content in (members | change(members)).items():
            if content is not None:
                new.writestr(f"model/{name}", content)
    return changed.getvalue()


def bytes_of_length(length):
    return b"\x80\x04\x8e" + length.to_bytes(8, "little") + bytes(2000)


BAD_FILES = {
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "a web page": b"<!DOCTYPE html><p>Sign in",
    "past the limit of 100,000,000": (2**60).to_bytes(8, "little") + b"{}",
    "not valid JSON": b"\2\0\0\0\0\0\0\0{x",
    "nested too deeply": (100_005).to_bytes(8, "little") + b'{"a":' + b"[" * 100_000,
    "'b' overlaps": tensor_file(a=entry(0, 4), b=entry(2, 6)),
    "'a' follows a gap": tensor_file(a=entry(4, 8)),
    "'a' twice": tensor_file(a=entry(0, 4), twin=entry(4, 8)),
    "need 4 bytes, but its offsets span 8": tensor_file(a=entry(0, 8)),
    "lacks a valid dtype, shape": tensor_file(a=entry(0, 8, shape=(-1, -2))),
    "the dtype 'F99'": tensor_file(a=entry(0, 8, dtype="F99")),
    "it is damaged: its header describes": tensor_file(a=entry(0, 4)),
    "its shape needs 624 bytes, but it has 616": pickle.dumps(np.ones(77), 4).replace(
        b"KM\x85", b"KN\x85"
    ),
    "describes at least 1,152,921,504,606,846,987 bytes": bytes_of_length(2**60),
    "an instruction is unknown": b"\x80\x04\xff",
    "a value is missing": b"\x80\x04NR.",
    "out of band": pickle.dumps(np.ones(9), 5, buffer_callback=lambda buffer: None),
    "2,147,483,648 bytes once expanded": bz2.compress(bytes_of_length(2**40)),
    "zlib data is damaged": zlib.compress(pickle.dumps(np.ones(999)))[:-4] + bytes(4),
    "5,000 levels of nesting, which": b"\x80\x04" + b"(" * 100_000,
    "more than 5,000 levels": b"\x80\x04)" + b"\x85" * 100_000,
    "5,000 levels of nesting": b"\x80\x04" + b"]" * 6_000 + b"a" * 5_999 + b".",
}
BAD_TORCH_MEMBERS = {
    "storage '0' is missing": lambda members: {"data/0": None},
    "should have 308 bytes, but has 4": lambda members: {"data/0": bytes(4)},
    "needs 312 bytes, but its storage has 308": lambda members: {
        "data.pkl": members["data.pkl"].replace(b"KM\x85", b"KN\x85")
    },
}


@pytest.mark.parametrize("cause", BAD_FILES | BAD_TORCH_MEMBERS)
def test_a_bad_file_gets_its_cause(cause):
    name = "model.pkl" if cause.startswith(("zlib", "2,")) else "model.safetensors"
    Path(name).write_bytes(BAD_FILES.get(cause) or torch_zip(BAD_TORCH_MEMBERS[cause]))
    with pytest.raises(memdig.MemdigError, match=f"^cannot scan '{name}': .*{cause}[^\n]*$"):
        memdig.scan(name)
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("limit", "content"),
    [("OBJECTS", b"]0"), ("OBJECTS", b"N"), ("INSTRUCTIONS", b"N0")],
)
def test_too_many_objects(monkeypatch, limit, content):
    monkeypatch.setattr(limits, limit, 20_000)
    Path("model.pkl").write_bytes(b"\x80\x04" + content * 10_000_000)
    with pytest.raises(memdig.MemdigError, match="more than 20,000"):
        memdig.scan("model.pkl")


def test_many_objects_made_from_one_long_list(monkeypatch):
    monkeypatch.setattr(limits, "REFERENCES", 50_000)
    long_list = b"cbuiltins\nset\nq\0](" + b"N" * 20_000 + b"e\x85q\1"
    Path("model.pkl").write_bytes(b"\x80\x04(" + long_list + b"h\0h\1R" * 20_000 + b"l.")
    with pytest.raises(memdig.MemdigError, match="references between objects"):
        memdig.scan("model.pkl")


def test_cycles_sharing_and_depth_below_the_limits():
    ring, doubling = [np.ones(3)], [np.ones(5)]
    ring.append(ring)
    for _ in range(100):
        doubling = [doubling, doubling]
    assert len(scan(dump([ring, doubling])).arrays) == 2
    Path("deep.pkl").write_bytes(b"\x80\x04" + b"]" * 4_000 + b"a" * 3_999 + b".")
    assert scan("deep.pkl").total_bytes == 8_002
