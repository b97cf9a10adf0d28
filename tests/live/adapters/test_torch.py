import io

import numpy as np
import pytest
from helpers import MB, check_sums, codes, follow, paths, row

import memdig

torch = pytest.importorskip("torch")
nn = torch.nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Embedding(1000, 32)
        self.blocks = nn.ModuleList([nn.Sequential(nn.Linear(32, 32), nn.BatchNorm1d(32))])
        self.heads = nn.ModuleDict({"words": nn.Linear(32, 1000, bias=False)})
        self.heads["words"].weight = self.encoder.weight

    def forward(self, tokens):
        return self.heads["words"](self.blocks[0](self.encoder(tokens)))


def state_bytes(model):
    return sum(tensor.nbytes for tensor in [*model.parameters(), *model.buffers()])


def test_tensors_have_rows_under_the_paths_that_users_write():
    model = Model()
    report = memdig.dig(model)
    tied = row(report, ".encoder.weight")
    assert (tied.shape, tied.dtype, tied.aliases) == (
        (1000, 32),
        "float32",
        (".heads['words'].weight",),
    )
    assert ".blocks[0][1].running_mean" in paths(report)
    assert all(follow(model, array.path).shape == array.shape for array in report.arrays)
    assert (report.array_bytes, report.findings) == (state_bytes(model), ())
    assert memdig.find_arrays(model) == {}
    check_sums(report)


def test_gradients_and_optimiser_state():
    model = Model()
    optimiser = torch.optim.Adam(model.parameters())
    model(torch.arange(8)).sum().backward()
    optimiser.step()
    report = memdig.dig({"opt": optimiser, "model": model})
    weights = [tensor.nbytes for tensor in model.parameters()]
    assert report.array_bytes == state_bytes(model) + 3 * sum(weights) + 4 * len(weights)
    assert {"['model'].blocks[0][0].weight.grad", "['opt'].state<value 0>['exp_avg']"} <= paths(
        report
    )


def test_saved_activations_fire_no_hooks_and_go_with_backward():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(torch.ones(MB))
            return 2 * x

        @staticmethod
        def backward(context, gradient):
            return 2 * gradient

    unpacked = []
    weight = torch.ones(MB // 4, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda x: unpacked.append(1) or x):
        loss = Double.apply(weight.exp()).sum()
    report = memdig.dig(loss, analyze=True)
    assert (report.array_bytes, report.exact, unpacked) == (6 * MB + 4, True, [])
    loss.backward()
    assert memdig.dig(loss).array_bytes == 2 * MB + 4


@pytest.mark.parametrize("cut", [lambda t: t[5:9], lambda t: t[5:9].detach(), lambda t: t[:0]])
def test_a_slice_pins_its_storage(cut):
    head = cut(torch.ones(MB))
    report = memdig.dig(head)
    [finding] = report.findings
    assert (paths(report), report.array_bytes, "`.clone()`" in finding.message) == (
        {""},
        4 * MB,
        True,
    )
    assert finding.saving_bytes == 4 * MB - head.clone().untyped_storage().nbytes()


def test_pickle_gaps_are_explained():
    assert "drags its whole storage" in memdig.compare_sizes([torch.ones(MB)[:3]]).notes[0]
    layer = nn.Linear(500, 500)
    layer(torch.ones(500)).sum().backward()
    assert "Pickling drops" in memdig.compare_sizes(layer).notes[0]


def test_memory_shared_with_numpy_counts_once():
    array, tensor = np.ones(MB // 8), torch.ones(MB // 4)
    for obj in (
        [array, torch.from_numpy(array)],
        torch.from_numpy(array[3:5]),
        [tensor, tensor[:5].numpy(), tensor.untyped_storage()],
    ):
        report = memdig.dig(obj)
        assert (report.array_bytes, report.exact) == (MB, True)
    assert codes(memdig.dig(torch.frombuffer(bytearray(64), dtype=torch.uint8))) == ["estimate"]


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "bsc"])
def test_every_sparse_layout(layout):
    blocks = (2, 2) if layout[0] == "b" else None
    sparse = torch.eye(500).to_sparse(layout=getattr(torch, f"sparse_{layout}"), blocksize=blocks)
    file = io.BytesIO()
    torch.save(sparse, file)
    [tensor] = memdig.dig(sparse, analyze=True).arrays
    assert (tensor.shape, tensor.dtype) == ((500, 500), f"float32 sparse_{layout}")
    assert tensor.held_bytes == pytest.approx(file.tell() - 2000, abs=700)


def test_meta_shared_and_mapped_tensors(tmp_path):
    meta = memdig.dig(nn.Linear(1000, 1000, device="meta"), analyze=True)
    assert (meta.array_bytes, meta.logical_bytes, meta.exact) == (0, 4_004_000, True)
    assert memdig.dig(torch.ones(MB).share_memory_()).by_kind["shared"] == 4 * MB
    torch.save({"w": torch.ones(MB)}, tmp_path / "w.pt")
    report = memdig.dig(torch.load(tmp_path / "w.pt", mmap=True))
    assert (report.by_kind["mapped"], report.exact) == (4 * MB, True)


def test_looking_does_not_copy_freeze_or_call_a_subclass():
    class Watched(torch.Tensor):
        calls = 0

        @classmethod
        def __torch_function__(cls, *arguments, **options):
            cls.calls += 1
            return super().__torch_function__(*arguments, **options)

    original = torch.arange(1000.0)
    lazy, watched = original._lazy_clone(), torch.arange(9.0).as_subclass(Watched)
    report = memdig.dig([original, lazy, watched], analyze=True)
    assert (Watched.calls, report.array_bytes, row(report, "[2]").stats.mean) == (0, 4036, 4)
    assert torch._C._is_cow_tensor(lazy)
    assert original.untyped_storage().resizable()


def test_a_storage_shrunk_under_its_tensor_is_not_read():
    tensor = torch.ones(MB)
    tensor.untyped_storage().resize_(8)
    [shrunk] = memdig.dig(tensor, analyze=True).arrays
    assert (shrunk.held_bytes, shrunk.stats) == (8, None)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_small_objects_raise_no_alarm_and_opaque_ones_do(monkeypatch):
    monkeypatch.setenv("MEMDIG_NO_FORK", "1")
    small = [torch.float32, torch.device("cpu"), torch.Generator(), torch.Size([1]), torch.relu]
    small += [torch.ops.aten.mm, torch.ops.aten.mm.default]
    assert memdig.dig([*small, nn.LSTM(2, 2), nn.LazyLinear(3)]).findings == ()
    assert not memdig.dig(torch.jit.trace(nn.Linear(2, 2), torch.ones(2))).complete
    assert not memdig.dig(torch.ones(4, 4).to_mkldnn()).complete


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_device_memory_agrees_with_the_cuda_allocator():
    before = torch.cuda.memory_allocated()
    tensor = torch.ones(2**20, device="cuda")
    report = memdig.dig([tensor, tensor[:5]], analyze=True)
    assert report.by_kind["device"] == torch.cuda.memory_allocated() - before
    assert {(array.kind, array.stats) for array in report.arrays} == {("device", None)}
