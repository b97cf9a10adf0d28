"""Files that are saved in less usual ways, and bytes that no reader explains."""

import array
import gzip
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import cloudpickle
import dill
import joblib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from stores.model_checks import bytes_under, dump, forms, scan, tensor_form
from stores.stored_checks import assert_stats, findings, rows

import memdig
from memdig._cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def written(content, name="model.pkl"):
    Path(name).write_bytes(content)
    return name


@pytest.mark.parametrize("library", [dill, cloudpickle])
def test_classes_and_closures_that_are_saved_whole(library):
    hidden = np.ones(3000)

    class Base:
        inherited = np.ones(2000, "f4")

    class Model(Base):
        table = np.ones((100, 10))

        def predict(self):
            return hidden

    model = Model()
    model.frame, model.own = pd.DataFrame({"x": np.ones(500)}), np.arange(700)
    report = scan(written(library.dumps(model)), analyze=True)
    found, loaded = forms(report), pickle.loads(library.dumps(model))
    expected = {f".{name}": getattr(loaded, name) for name in ("table", "inherited", "own")}
    for path, values in (expected | {".frame['x']": loaded.frame["x"]}).items():
        assert found[path] == tensor_form(values)
    assert ((3000,), "float64", 24_000) in found.values()
    assert_stats(rows(report)[".own"], model.own)
    assert not findings(report, "unexplained")


@pytest.mark.parametrize("save", [dump, joblib.dump])
def test_series_that_share_an_index(save):
    index = pd.Index(np.arange(5000) * 3)
    save({name: pd.Series(np.ones(5000), index) for name in "abc"}, "model.pkl")
    report = scan("model.pkl")
    assert rows(report)["['b']<index copy>"].held_bytes == index.nbytes
    assert report.total_bytes - report.array_bytes < 4000


@pytest.mark.parametrize("save", [dump, joblib.dump, lambda v, name: written(dill.dumps(v), name)])
@pytest.mark.parametrize("width", [1, 12])
def test_records_with_an_object_field(save, width):
    frame = pd.DataFrame(np.ones((300, width))).assign(text=["word"] * 299 + ["long" * 999])
    save({"records": (records := frame.to_records())}, "model.pkl")
    report = scan("model.pkl", analyze=True)
    assert forms(report) == {"['records']": ((300,), str(records.dtype), records.nbytes)}
    assert report.total_bytes - report.array_bytes < 1500


def test_a_zipped_pickle(capfd):
    frame = pd.DataFrame({"x": np.arange(999.0), "text": "word"})
    frame.to_pickle("x.pkl.zip")
    report = scan("x.pkl.zip", analyze=True)
    assert forms(report) == forms(scan(dump(frame)))
    assert_stats(rows(report)["['x']"], frame["x"])
    assert main(["show", "x.pkl.zip", "--trust", "--format", "json"]) == 0
    assert list(json.loads(capfd.readouterr().out)["by_kind"]) == ["heap"]


def test_bytes_that_no_reader_explains():
    value = {
        "packed": array.array("d", range(20_000)),
        "plain": [bytes(99_000)],
        "text": "a" * 99_000,
    }
    report = scan(dump(value))
    (finding,) = report.findings
    assert (finding.code, finding.path) == ("unexplained", "['packed']<argument 3>")
    assert "156.3 KiB" in finding.message
    assert report.exact
    many = [array.array("d", [at] * 200) for at in range(100)]
    assert "in 100 places" in findings(scan(dump(many)), "unexplained")[""]


def test_an_array_of_an_unknown_type_is_not_called_damaged():
    report = scan(written(pickle.dumps(np.ones(20_000), 4).replace(b"\x02f8", b"\x02q8")))
    assert (report.arrays, len(findings(report, "unexplained"))) == ((), 1)


def test_an_unknown_format_is_called_that():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("notes.txt", "text")
    written(gzip.compress(b"a,b"), "a.csv.gz")
    written(pickle.dumps([1], 0), "old.pkl")
    written(b"\x1c\0\0\0TFL3", "a.tflite")
    written(b"\x08\x01\x12\x90\x01\x0a", "saved_model.pb")
    for name in os.listdir():
        with pytest.raises(memdig.MemdigError, match="format that memdig does not know") as caught:
            memdig.scan(name)
        assert "damaged" not in str(caught.value)


def test_an_unfinished_download_counts_by_size():
    Path("blobs").mkdir()
    content = safetensors.numpy.save({"fc.weight": np.ones(99)})
    written(content[:200], "blobs/1f.incomplete")
    with pytest.raises(memdig.MemdigError, match="only an unfinished download"):
        memdig.scan(".")
    written(content, "model.safetensors")
    report = scan(".")
    assert (list(rows(report)), report.total_bytes) == (["fc.weight"], len(content) + 200)


def test_a_sharded_variant_has_its_files_name_and_answers_to_its_indexs():
    safetensors.numpy.save_file({"a.weight": np.ones(999)}, "model.safetensors")
    shards = {
        f"{name}.weight": f"model.fp16-0000{at}-of-00002.safetensors"
        for at, name in enumerate("ab", 1)
    }
    for name, shard in shards.items():
        safetensors.numpy.save_file({name: np.ones(999, "f2")}, shard)
    old, new = "model.safetensors.index.fp16.json", "model.fp16.safetensors"
    Path(old).write_text(json.dumps({"weight_map": shards}))
    report, size = scan("."), sum(map(os.path.getsize, [old, *shards.values()]))
    assert set(rows(report)) == {"a.weight", f"{new}/a.weight", f"{new}/b.weight"}
    for name in (old, new):
        assert bytes_under(report, name) == (size, size)
        assert bytes_under(report, f"{name}/b.*") == (1998, 1998)
        assert len(scan(".", exclude=f"{name}/b.weight").arrays) == 2
    saved = json.loads(report.to_json())
    written(json.dumps(as_released(saved, old, new)).encode(), ".baseline.json")
    assert not memdig.diff(memdig.load(".baseline.json"), report).changes


def as_released(value, old, new):
    """A saved report with the index's name in place of the file's, and no link."""
    if isinstance(value, dict):
        return {key: as_released(each, old, new) for key, each in value.items()}
    if isinstance(value, list):
        kept = (each for each in value if not (isinstance(each, dict) and each.get("link")))
        return [as_released(each, old, new) for each in kept]
    return value.replace(new, old) if isinstance(value, str) else value


def network(torch):
    nn = torch.nn
    return nn.Sequential(nn.Linear(30, 40), nn.BatchNorm1d(40), nn.ReLU(), nn.Linear(40, 9)).eval()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_frozen_torchscript(torch):
    torch.jit.freeze(torch.jit.script(network(torch))).save("frozen.pt")
    constants = torch.jit.load("frozen.pt").code_with_constants[1].const_mapping
    report = scan("frozen.pt", analyze=True)
    assert sorted(forms(report).values()) == sorted(map(tensor_form, constants.values()))
    assert report.by_role["parameters"] == report.array_bytes
    with zipfile.ZipFile("frozen.pt", "a") as archive:
        archive.writestr("frozen/extra/table", bytes(99_000))
    assert list(findings(scan("frozen.pt"), "unexplained")) == ["<file extra/table>"]


def test_an_exported_program(torch):
    model = network(torch)
    model[3].register_buffer("unsaved", torch.rand(9).bfloat16(), persistent=False)
    model[3].tied = model[0].weight
    torch.export.save(torch.export.export(model, (torch.ones(2, 30),)), "model.pt2")
    program, report = torch.export.load("model.pt2"), scan("model.pt2", analyze=True)
    tensors = program.state_dict | program.constants
    expected = {name: tensor_form(each) for name, each in tensors.items()}
    assert forms(report) == expected | {"<example inputs>[0][0]": ((2, 30), "float32", 240)}
    assert_stats(rows(report)["3.weight"], model[3].weight.detach())
    assert report.by_role["parameters"] == sum(each.nbytes for each in model.parameters())
    assert report.by_role["buffers"] == sum(each.nbytes for each in model.buffers())


TWO_RANKS = """
import os, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import DTensor, Shard
rank = int(os.fork() == 0)
dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
mesh = dist.init_device_mesh("cpu", (2,))
weight = DTensor.from_local(torch.arange(600.0).view(20, 30).chunk(2)[rank], mesh, [Shard(0)])
state = {"model": {"fc.weight": weight, "fc.bias": torch.ones(20)}, "step": 3}
dcp.save(state | {"optimizer": {"fc.weight.exp_avg": weight * 2}}, checkpoint_id="run/last")
dist.barrier()
os._exit(0 if rank else os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.linux
def test_a_distributed_checkpoint(torch):
    settings = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([sys.executable, "-c", TWO_RANKS], env=settings, check=True, timeout=300)
    Path("run/last/notes.txt").write_text("text")
    report, size = (
        scan("run/last", analyze=True),
        sum(f.stat().st_size for f in Path("run/last").iterdir()),
    )
    assert forms(report) == {
        "model.fc.weight": ((20, 30), "float32", 2400),
        "model.fc.bias": ((20,), "float32", 80),
        "optimizer.fc.weight.exp_avg": ((20, 30), "float32", 2400),
    }
    assert_stats(rows(report)["model.fc.weight"], np.arange(600))
    assert (report.by_role["parameters"], report.by_role["optimizer"]) == (2480, 2400)
    assert (report.total_bytes, bytes_under(scan("run"), "last")) == (size, (size, size))
    ranks = sorted(Path("run/last").glob("*.distcp"))
    assert sum(scan(rank).logical_bytes for rank in ranks) == report.logical_bytes
    os.truncate(ranks[1], 2000)
    with pytest.raises(memdig.MemdigError, match=f"{ranks[1].name}: it is truncated"):
        memdig.scan("run/last")
    ranks[1].unlink()
    with pytest.raises(memdig.MemdigError, match=f"{ranks[1].name} of .metadata is missing"):
        memdig.scan("run/last")
