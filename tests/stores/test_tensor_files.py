"""torch.save, safetensors and folders of them."""

import json
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from stores.model_checks import bytes_under, dump, forms, savings, scan, tensor_form, tree_of
from stores.stored_checks import assert_stats, findings, rows

import memdig
from memdig._cli import main

torch = pytest.importorskip("torch")
safetensors_torch = pytest.importorskip("safetensors.torch")
nn = torch.nn

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def save(value, name="model.pt", **options):
    torch.save(value, name, **options)
    return name


def deflated(value):
    with (
        zipfile.ZipFile(save(value, "plain.pt")) as plain,
        zipfile.ZipFile("model.pt", "w", zipfile.ZIP_DEFLATED) as packed,
    ):
        for name in reversed(plain.namelist()):
            packed.writestr(name, plain.read(name))
    return "model.pt"


def legacy(value):
    return save(value, _use_new_zipfile_serialization=False)


WRITERS = [save, legacy, deflated, lambda value: save(value, pickle_protocol=5)]


def network():
    blocks = [nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64)) for _ in range(3)]
    model = nn.Sequential(nn.Embedding(300, 64), nn.Sequential(*blocks), nn.Linear(64, 300))
    model[2].weight = model[0].weight
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.arange(4)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    return model, optimizer


def adam_bytes(optimizer):
    return sum(each.nbytes for state in optimizer.state.values() for each in state.values())


@pytest.mark.parametrize("write", WRITERS)
def test_a_checkpoint_with_adam_state(write):
    model, optimizer = network()
    saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 3}
    report = scan(write(saved), analyze=True)
    assert forms(report) == forms(memdig.dig(torch.load("model.pt", weights_only=False)))
    tied = rows(report)["['model']['0.weight']"]
    assert tied.aliases == ("['model']['2.weight']",)
    assert_stats(tied, model[0].weight.detach())
    assert report.parameter_count == sum(each.numel() for each in model.parameters())
    assert list(savings(report)) == [("optimizer-state", "['optimizer']")]
    if write is not deflated:
        assert tree_of(report)["['model']['1.*.*']"].count == 3
        assert report.by_role["parameters"] == 4 * report.parameter_count
        assert report.by_role["buffers"] == sum(each.nbytes for each in model.buffers())
        assert report.by_role["optimizer"] == adam_bytes(optimizer)
        assert bytes_under(report, "['model']['2.weight']") == (tied.nbytes, tied.nbytes)


@pytest.mark.parametrize("write", [save, legacy, dump, lambda value: dump(value, protocol=2)])
def test_whole_modules_and_optimisers(write):
    model, optimizer = network()
    heads = nn.ModuleDict({"a": nn.Linear(2, 2), "b": nn.ParameterList([torch.ones(3)])})
    value = {"optimizer": optimizer, "model": model, "heads": heads}
    report, live = scan(write(value), analyze=True), memdig.dig(value)
    assert forms(report).items() >= forms(live).items()
    assert {row.path: row.type for row in report.arrays} == {r.path: r.type for r in live.arrays}
    assert_stats(rows(report)["['model'][0].weight"], model[0].weight.detach())
    assert report.parameter_count == sum(p.numel() for m in (model, heads) for p in m.parameters())


@pytest.mark.parametrize("write", [save, legacy])
def test_views_of_one_storage(write):
    whole, other = torch.randn(300, 200), torch.randn(50_000)
    views = {
        "column": whole[:, 7],
        "corner": whole[10:20, 5:9].T,
        "all": other,
        "half": other[25_000:],
        "repeated": torch.randn(3).expand(9, 3),
        "windows": torch.randn(20).unfold(0, 5, 1),
    }
    report = scan(write(views), analyze=True)
    assert report.array_bytes == whole.nbytes + other.nbytes + 4 * 23
    for name, view in views.items():
        assert forms(report)[f"[{name!r}]"] == tensor_form(view)
        assert_stats(rows(report)[f"[{name!r}]"], view)
    assert savings(report) == {("pinned-buffer", "['column']"): whole.nbytes - 4 * 340}
    assert bytes_under(report, "['corner']") == (whole.nbytes, whole.nbytes)
    assert bytes_under(report, "['half']") == (other.nbytes, other.nbytes)
    cloned = scan(write(views | {name: views[name].clone() for name in ("column", "corner")}))
    assert report.total_bytes - cloned.total_bytes == pytest.approx(whole.nbytes, rel=0.01)


def every_dtype():
    names = "float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 int64 int32 int16 int8"
    names += " uint8 uint16 uint32 uint64 bool complex64 float8_e4m3fnuz float8_e5m2fnuz"
    return {name: (torch.rand(5, 6) * 9).to(getattr(torch, name)) for name in names.split()}


def test_every_dtype():
    tensors = every_dtype() | {"scalar": torch.tensor(1.5), "empty": torch.ones(0, 3)}
    safetensors_torch.save_file(tensors, "model.safetensors", {"format": "pt"})
    for name, path_of in (("model.safetensors", str), (save(tensors), lambda key: f"[{key!r}]")):
        report = scan(name, analyze=True)
        assert forms(report) == {path_of(key): tensor_form(each) for key, each in tensors.items()}
        assert report.logical_bytes == report.array_bytes
        for key in tensors.keys() - {"complex64", "empty"}:
            assert_stats(rows(report)[path_of(key)], tensors[key].double())
    assert scan("model.safetensors", attrs=True).root.attrs == {"format": "pt"}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_unusual_tensors():
    tagged = torch.ones(4)
    tagged.extra = np.ones(3)
    value = {
        "coo": torch.eye(9).to_sparse(),
        "csr": torch.eye(9).to_sparse_csr(),
        "quantised": torch.quantize_per_tensor(torch.ones(7), 0.1, 0, torch.qint8),
        "meta": torch.ones(99, device="meta"),
        "tagged": tagged,
        "numpy": np.arange(500.0),
    }
    assert forms(scan(save(value))) == forms(memdig.dig(value))


def test_roles_by_name():
    flat = {"fc.weight": torch.ones(4), "optimizer.0.v": torch.ones(8), "ids": torch.arange(8)}
    safetensors_torch.save_file(flat, "flat.safetensors")
    nested = {"net": {"w": torch.ones(4)}, "grads": {"w": torch.ones(2)}, "loss": torch.ones(1)}
    for name, expected in (
        ("flat.safetensors", {"parameters": 16, "optimizer": 32, "buffers": 64}),
        (save(nested), {"parameters": 16, "gradients": 8}),
        (save({"images": torch.ones(9)}, "data.pt"), {}),
    ):
        roles = scan(name).by_role
        assert {role: size for role, size in roles.items() if size and role != "other"} == expected


def test_a_copy_of_the_weights_is_found():
    weights = {"wte.weight": torch.randn(200, 100), "fresh.bias": torch.zeros(20_000)}
    copies = {"head.weight": weights["wte.weight"].clone(), "other.bias": torch.zeros(20_000)}
    assert savings(scan(save(weights | copies), analyze=True)) == {
        ("duplicate", "['head.weight']"): 80_000
    }


def test_trust_loads_a_checkpoint(capfd):
    assert main(["show", save({"w": torch.ones(9)}), "--trust", "--format", "json"]) == 0
    assert list(json.loads(capfd.readouterr().out)["by_kind"]) == ["heap"]


def test_the_index_of_a_torch_file_alone_is_refused():
    with zipfile.ZipFile(save({"w": torch.ones(9)})) as archive:
        Path("data.pkl").write_bytes(archive.read("model/data.pkl"))
    with pytest.raises(memdig.MemdigError, match="the tensors' data is not in it"):
        memdig.scan("data.pkl")


@pytest.fixture(scope="module")
def saved_gpt2(tmp_path_factory):
    """distilgpt2's layout at a small width, in one file and in shards."""
    transformers = pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("gpt2")
    config = transformers.GPT2Config(n_layer=6, n_embd=16, n_head=2, vocab_size=99)
    model = transformers.GPT2LMHeadModel(config)
    model.save_pretrained(folder / "whole")
    model.save_pretrained(folder / "sharded", max_shard_size="70KB")
    return folder


@pytest.fixture
def sharded(saved_gpt2):
    return Path(shutil.copytree(saved_gpt2 / "sharded", "sharded"))


def folder_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_shards_are_one_model(saved_gpt2, sharded):
    tensors = safetensors_torch.load_file(saved_gpt2 / "whole/model.safetensors")
    assert len(list(sharded.glob("*.safetensors"))) > 1
    for folder in (saved_gpt2 / "whole", sharded):
        report = scan(folder, analyze=True)
        assert forms(report) == {name: tensor_form(each) for name, each in tensors.items()}
        assert report.total_bytes == folder_bytes(folder)
        assert (
            tree_of(report)["config.json"].retained_bytes == (folder / "config.json").stat().st_size
        )
        assert tree_of(report)["transformer.h.*.attn"].count == 6
        layer = sum(each.nbytes for name, each in tensors.items() if ".h.1." in name)
        assert bytes_under(report, "transformer.h.1") == (layer, layer)
        assert bytes_under(report, "transformer.h.*") == (6 * layer, 6 * layer)
    (sharded / "model.safetensors.index.json").unlink()
    assert forms(scan(sharded)) == forms(report)


def test_shards_saved_by_torch():
    for at, name in enumerate("ab", 1):
        save({f"{name}.weight": torch.ones(at)}, f"part{at}.bin")
    index = {"weight_map": {"a.weight": "part1.bin", "b.weight": "part2.bin"}}
    Path("pytorch_model.bin.index.json").write_text(json.dumps(index), "utf-8-sig")
    assert set(rows(scan("."))) == {"['a.weight']", "['b.weight']"}


def test_a_training_folder(sharded):
    optimizer = network()[1]
    save(optimizer.state_dict(), sharded / "optimizer.pt")
    (sharded / "head").mkdir()
    safetensors_torch.save_file({"out.weight": torch.ones(3)}, sharded / "head/model.safetensors")
    (sharded / "notes.bin").write_bytes(b"x^ is how zlib starts")
    (sharded / "labels.pkl").write_bytes(pickle.dumps(np.ones(5)))
    report = scan(sharded)
    assert {"head/model.safetensors/out.weight", "labels.pkl"} < set(rows(report))
    assert report.by_role["optimizer"] == adam_bytes(optimizer)
    assert report.total_bytes == folder_bytes(sharded)
    size = (sharded / "optimizer.pt").stat().st_size
    assert bytes_under(report, "optimizer.pt") == (size, size)
    assert scan(sharded, exclude="optimizer.pt").total_bytes == report.total_bytes - size


def test_the_hub_cache_counts_each_file_once(sharded):
    snapshot = Path("cache/snapshots/main")
    snapshot.mkdir(parents=True)
    Path("cache/blobs").mkdir()
    for at, file in enumerate(sorted(sharded.iterdir())):
        shutil.copy(file, f"cache/blobs/{at:x}")
        (snapshot / file.name).symlink_to(f"../../blobs/{at:x}")
    (snapshot / "same.json").symlink_to("config.json")
    (snapshot / "loop").symlink_to(".")
    for folder in (snapshot, "cache"):
        report = scan(folder)
        assert (forms(report), report.total_bytes) == (forms(scan(sharded)), folder_bytes(sharded))


def edit_index(change):
    def edit(shard):
        index = shard.with_name("model.safetensors.index.json")
        index.write_text(change(index.read_text()))

    return edit


def dangle(shard):
    shard.unlink()
    shard.symlink_to("nowhere")


FAULTS = {
    r"the shard model-00002-of.* is missing": Path.unlink,
    r"model-00002-of.*: it is truncated": lambda shard: os.truncate(shard, 9000),
    r"model-00002-of.*: it is a Git LFS pointer": lambda shard: shard.write_text(LFS_POINTER),
    r"model-00002-of.*: it is a link to a file that is missing": dangle,
    r"pytorch_model.bin: it is empty": lambda shard: shard.with_name("pytorch_model.bin").touch(),
    r"index.json: it is damaged": edit_index(lambda text: text[:99]),
    r"puts 'transformer.typo.weight' in": edit_index(lambda text: text.replace("wte", "typo")),
    r"is in two shards": lambda shard: shutil.copy(str(shard).replace("00002-", "00001-"), shard),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_folder(sharded, message):
    FAULTS[message](*sharded.glob("model-00002-*"))
    with pytest.raises(memdig.MemdigError, match=message):
        memdig.scan(sharded)


def test_an_index_without_its_shards(sharded):
    index = json.dumps({"weight_map": {"w": "absent.bin"}})
    (sharded / "pytorch_model.bin.index.json").write_text(index)
    assert scan(sharded).exact  # the same model in a format that was not downloaded
    (sharded / "encoder").mkdir()
    (sharded / "encoder/pytorch_model.bin.index.json").write_text(index)
    with pytest.raises(memdig.MemdigError, match=r"encoder/absent\.bin of .* is missing"):
        memdig.scan(sharded)


def test_a_folder_whose_files_did_not_all_arrive(sharded):
    (sharded / "tf_model.h5").write_text(LFS_POINTER)
    assert "Git LFS" in findings(scan(sharded), "unmeasured")["tf_model.h5"]
    for file in sharded.glob("model*"):
        file.unlink()
    with pytest.raises(memdig.MemdigError, match=r"tf_model\.h5: it is a Git LFS pointer"):
        memdig.scan(sharded)
    (sharded / "tf_model.h5").unlink()
    with pytest.raises(memdig.MemdigError, match="no model file"):
        memdig.scan(sharded)
