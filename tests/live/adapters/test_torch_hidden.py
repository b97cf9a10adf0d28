"""Memory that a tensor or an operation keeps without showing it."""

import copy
import functools
import gc
import pickle
import sys
import weakref

import beside_a_thread
import numpy as np
import pytest
from helpers import MB, allocated, check_sums, codes, follow, paths, row

import memdig
from memdig._runtime.usage import malloc_usage

torch = pytest.importorskip("torch")
nn = torch.nn


def megabyte():
    return torch.ones(MB // 4)


def exact_megabytes(obj, **options):
    report = memdig.dig(obj, **options)
    check_sums(report)
    assert report.exact
    return round(report.array_bytes / MB, 2)


class Wrapper(torch.Tensor):
    __slots__ = ("inner", "unset")

    @classmethod
    def __torch_dispatch__(cls, *arguments, **options):
        raise AssertionError("looking must not call a subclass")


def test_slots_of_tensors_modules_and_optimisers():
    class Layer(nn.Module):
        __slots__ = ("table",)

    class Descent(torch.optim.Optimizer):
        __slots__ = ("history",)

    wrapper, layer = torch.Tensor._make_wrapper_subclass(Wrapper, (5,)), Layer()
    optimiser = Descent.__new__(Descent)
    wrapper.inner, layer.table, optimiser.history = megabyte(), megabyte(), megabyte()
    owners = [wrapper, layer, optimiser]
    assert exact_megabytes(owners, analyze=True) == 3
    assert paths(memdig.dig(owners)) == {"[0]", "[0].inner", "[1].table", "[2].history"}


def test_a_distributed_model_with_adam_state():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import distribute_module
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        model = distribute_module(nn.Linear(500, 500, bias=False), init_device_mesh("cpu", (1,)))
        optimiser = torch.optim.Adam(model.parameters())
        model.weight.sum().backward()
        optimiser.step()
        roles = memdig.dig([model, optimiser]).by_role
    finally:
        torch.distributed.destroy_process_group()
    assert (roles["parameters"], roles["gradients"], roles["optimizer"]) == (MB, MB, 2 * MB + 4)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointed_activations(reentrant):
    from torch.utils.checkpoint import checkpoint

    hidden = megabyte().requires_grad_()
    for _ in range(3):
        hidden = checkpoint(torch.sin, hidden, use_reentrant=reentrant, preserve_rng_state=False)
    loss = hidden.sum()
    del hidden
    assert exact_megabytes(loss) == 3
    loss.backward()
    assert exact_megabytes(loss) == 2  # the first input and its gradient


def test_what_a_hook_packs_a_saved_tensor_away_in():
    def forward():
        shelf = []
        hooks = (lambda x: shelf.append(x.clone()) or len(shelf) - 1), lambda at: shelf[at]
        with torch.autograd.graph.saved_tensors_hooks(*hooks):
            return (torch.ones(1, requires_grad=True) * megabyte()).sum()

    assert exact_megabytes(forward()) == 1


def test_what_only_a_pack_hook_or_an_operations_metadata_holds():
    pack = functools.partial(lambda kept, x: x, megabyte())
    with torch.autograd.graph.saved_tensors_hooks(pack, lambda x: x):
        loss = torch.ones(1, requires_grad=True).sin()
    loss.grad_fn.metadata["note"] = megabyte()
    assert exact_megabytes(loss) == 2


def test_a_module_that_is_a_container_too():
    class Shelf(nn.Module, list):
        pass

    shelf = Shelf()
    shelf.append(megabyte())
    assert exact_megabytes(shelf) == 1


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return 2 * x


@pytest.mark.parametrize("operation", [torch.neg, Double.apply])
@pytest.mark.parametrize(
    "register",
    [
        lambda leaf, hidden: leaf.register_hook,
        lambda leaf, hidden: leaf.register_post_accumulate_grad_hook,
        lambda leaf, hidden: hidden.register_hook,
        lambda leaf, hidden: hidden.grad_fn.register_hook,
        lambda leaf, hidden: hidden.grad_fn.register_prehook,
    ],
)
def test_gradient_hooks(operation, register):
    leaf = torch.ones(3, requires_grad=True)
    hidden = operation(leaf)
    register(leaf, hidden)(functools.partial(print, megabyte()))
    loss = hidden.sum()
    del leaf, hidden
    assert exact_megabytes(loss) == 1


@pytest.mark.filterwarnings("ignore")
def test_quantised_nested_and_dual_tensors():
    rows = MB // 4
    scales, zeros = torch.ones(rows, dtype=torch.float64), torch.zeros(rows, dtype=torch.int64)
    quantised = torch.quantize_per_channel(torch.ones(rows, 4), scales, zeros, 0, torch.qint8)
    assert exact_megabytes(quantised, analyze=True) == 5
    assert exact_megabytes([quantised, scales, zeros]) == 5
    assert codes(memdig.dig(quantised)) == []

    pieces = [torch.ones(2)] * 5000
    assert exact_megabytes(torch.nested.nested_tensor(pieces), analyze=True) == 0.16
    values, offsets = megabyte(), torch.tensor([0, 5, rows])
    assert exact_megabytes(torch.nested.nested_tensor_from_jagged(values, offsets)) == 1

    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(megabyte(), megabyte())
        assert exact_megabytes([dual, torch.arange(3), torch.eye(2).to_sparse()]) == 2
    assert exact_megabytes(dual) == 1


def test_a_tensor_with_no_data_pointer_is_never_taken_for_empty():
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()
    report = memdig.dig(torch.ones(MB // 4, device="lazy"), analyze=True)
    assert (report.by_kind["device"], codes(report)) == (MB, ["estimate"])
    wrapper = memdig.dig(torch._to_functional_tensor(megabyte()))
    assert not wrapper.complete or wrapper.total_bytes >= MB
    assert exact_megabytes(torch._efficientzerotensor(MB)) == 0


@pytest.mark.parametrize(("device", "size"), [("mps:0", 2 * MB), ("cuda:0", MB + 64)])
def test_handles_that_lie_close_together_do_not_overlap(device, size):
    from memdig._live.adapters.torch.storage import device_buffer

    buffers = [device_buffer(torch.device(device), at, MB) for at in (4096, 4096, 4160)]
    report = memdig.dig([memdig.Contents(buffers=[buffer]) for buffer in buffers])
    assert report.by_kind["device"] == size


@pytest.mark.linux
def test_mapped_weights_are_heap_once_written_to(tmp_path):
    torch.save({"w": torch.ones(MB)}, tmp_path / "w.pt")
    weights = torch.load(tmp_path / "w.pt", mmap=True)
    assert memdig.dig(weights, analyze=True).by_kind["mapped"] == 4 * MB
    weights["w"][: MB // 4] += 1
    report = memdig.dig(weights)
    check_sums(report)
    assert report.by_kind["mapped"] == pytest.approx(3 * MB, abs=70_000)
    weights["w"] += 1
    report = memdig.dig(weights)
    assert (list(report.by_kind), report.array_bytes) == (["heap"], 4 * MB)
    assert report.arrays[0].kind == "heap"


@pytest.mark.linux
def test_a_privately_mapped_storage_is_not_shared(tmp_path):
    (tmp_path / "w").write_bytes(bytes(MB))
    storage = torch.UntypedStorage.from_file(str(tmp_path / "w"), shared=False, nbytes=MB)
    assert memdig.dig(storage).by_kind["mapped"] == MB


@pytest.mark.linux
@pytest.mark.parametrize(("mode", "kind"), [("c", "heap"), ("r+", "mapped")])
def test_only_a_private_mapping_is_copied_by_writing(tmp_path, mode, kind):
    np.save(tmp_path / "a.npy", np.ones(MB // 8))
    values = np.load(tmp_path / "a.npy", mmap_mode=mode)
    values += 1
    assert memdig.dig(values).by_kind[kind] >= MB


def test_excluding_a_tensor_excludes_the_memory_of_its_views():
    weight, other = nn.Parameter(megabyte()), megabyte()
    views = [weight[:5], weight.detach(), weight.data[7:], weight.detach().numpy(), other]
    assert exact_megabytes(views, exclude_objects=[weight]) == 1
    for part in views[0], views[2].detach():
        assert exact_megabytes([weight, part], exclude_objects=[part]) == 1
    assert exact_megabytes(weight, exclude_objects=[weight]) == 1


@pytest.mark.linux
@pytest.mark.parametrize(
    "make",
    [
        lambda: [torch.tensor(1.0) for _ in range(5000)],
        lambda: [torch.ones(10) for _ in range(5000)],
        lambda: [torch.ones([1] * 8) for _ in range(5000)],
        lambda: [torch.Generator() for _ in range(500)],
        lambda: list(torch.ones(5000, 4)),
        lambda: [each.detach() for each in torch.ones(5000, 4)],
    ],
)
def test_many_small_tensors_agree_with_malloc(make):
    make()
    tensors = make()
    report = memdig.dig(tensors)
    assert report.array_bytes == sum(getattr(tensor, "nbytes", 0) for tensor in tensors)
    # Python's own allocator has the tensors' wrappers, unless it has been told to use malloc.
    wrappers = len(tensors) * (torch.Tensor.__basicsize__ + 32)
    gc.collect()
    before = malloc_usage().in_use
    del tensors
    freed = before - malloc_usage().in_use
    assert 0.93 * freed < report.total_bytes < 1.07 * (freed + wrappers)


@pytest.mark.skipif(not malloc_usage(), reason="it asks glibc's malloc")
def test_many_small_parameters_agree_with_malloc_after_a_step():
    weights = [torch.ones(3, requires_grad=True) for _ in range(3000)]
    for weight in weights:
        weight.square().sum().backward()
    in_pools = 2 * len(weights) * sys.getsizeof(weight)
    size = memdig.sizeof(weights)
    gc.collect()
    before = malloc_usage().in_use
    del weights
    assert size - in_pools == pytest.approx(before - malloc_usage().in_use, rel=0.07)


@pytest.mark.skipif(not malloc_usage(), reason="it asks glibc's malloc")
@pytest.mark.parametrize("count", [10_000, 14_000])
def test_an_operation_with_many_outputs_agrees_with_malloc(count):
    first = torch.ones(count, requires_grad=True).unbind()[0]
    size = memdig.sizeof(first)
    gc.collect()
    before = malloc_usage().in_use
    del first
    assert size == pytest.approx(before - malloc_usage().in_use, rel=0.05)


@pytest.mark.parametrize("copy_of", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_the_python_objects_that_copying_attaches_are_counted(copy_of):
    plain, plain_bytes = allocated(lambda: [torch.ones(4) for _ in range(2000)])
    originals = [torch.ones(4) for _ in range(2000)]
    copies, copied_bytes = allocated(lambda: copy_of(originals))
    assert memdig.sizeof(copies) - memdig.sizeof(plain) > 0.9 * (copied_bytes - plain_bytes) > 10**5


def test_attributes_of_a_tensors_storage_are_counted():
    tensor = torch.ones(1)
    tensor.untyped_storage().extra = megabyte()
    assert exact_megabytes(tensor) == 1
    assert exact_megabytes([tensor.detach(), tensor.detach()]) == 1


def test_looking_leaves_no_storage_object_behind():
    def storages():
        return sum(type(obj) is torch.UntypedStorage for obj in gc.get_objects())

    tensors = [torch.arange(5.0) for _ in range(50)]
    memdig.dig(torch.ones(1), analyze=True)
    before = storages()
    memdig.dig(tensors, analyze=True)
    assert storages() <= before


def test_looking_keeps_no_tensor_alive():
    weight = torch.ones(3, requires_grad=True)
    tensors = [weight.sin()]
    watcher = weakref.ref(tensors[0])
    gc.disable()
    try:
        memdig.dig(tensors, analyze=True)
        tensors.clear()
        assert watcher() is None
    finally:
        gc.enable()


def test_plain_and_unusual_tensors_in_one_batch():
    tensors = [megabyte(), torch.from_numpy(np.ones(MB // 8)), megabyte().share_memory_()]
    for tensor in tensors:
        tensor.grad, tensor.note = torch.ones_like(tensor), megabyte()
    report = memdig.dig(tensors)
    assert (report.array_bytes, memdig.sizeof(tensors)) == (9 * MB, report.total_bytes)
    assert all(follow(tensors, array.path).nbytes == array.nbytes for array in report.arrays)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_small_floats_have_statistics_and_no_advice_meant_for_integers(dtype):
    tensor = torch.linspace(-3, 5, MB).to(getattr(torch, dtype))
    report = memdig.dig({"x": tensor, "bits": tensor.view(torch.uint8).clone()}, analyze=True)
    stats, exact = row(report, "['x']").stats, tensor.double()
    assert (stats.min, stats.max, stats.mean) == pytest.approx((-3, 5, exact.mean().item()))
    assert codes(report) == []


@pytest.mark.linux
def test_a_thousand_analysing_digs_beside_a_thread_that_changes_tensors():
    assert beside_a_thread.run(1000) > 10
