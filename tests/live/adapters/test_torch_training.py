"""Roles, autograd graphs and advice, for a model in the middle of training."""

import copy
import pickle
import re

import pytest
from helpers import MB, Box, check_sums, codes, follow, node_at, nodes, paths, run_python

import memdig
from memdig.testing import assert_footprint

torch = pytest.importorskip("torch")
nn = torch.nn

SAVED = ".loss.grad_fn<saved for backward>"


def network(depth=6):
    torch.manual_seed(0)
    layers = [(nn.Linear(64, 64), nn.BatchNorm1d(64), nn.ReLU()) for _ in range(depth)]
    return nn.Sequential(*(layer for block in layers for layer in block))


def in_training():
    model = network()
    optimiser = torch.optim.Adam(model.parameters())
    model(torch.randn(8, 64)).sum().backward()
    optimiser.step()
    return Box(model=model, optimiser=optimiser, loss=model(torch.randn(1000, 64)).sum())


def size(tensors):
    return sum(tensor.nbytes for tensor in tensors)


def finding(report, code="attached-graph"):
    [found] = [each for each in report.findings if each.code == code]
    return found


def test_roles_agree_with_torch_and_add_up():
    run = in_training()
    run.weights = run.model.state_dict()
    report, weights = memdig.dig(run), size(run.model.parameters())
    check_sums(report)
    assert report.by_role == {
        "parameters": weights,
        "gradients": weights,
        "optimizer": size(t for state in run.optimiser.state.values() for t in state.values()),
        "buffers": size(run.model.buffers()),
        # Each block's input and its Linear's output, the last ReLU's, means, deviations, the loss.
        "activations": 13 * 1000 * 64 * 4 + 12 * 64 * 4 + 4,
        "other": report.total_bytes - report.array_bytes,
    }
    assert report.parameter_count == weights // 4
    assert pickle.loads(pickle.dumps(report)) == report


def test_roles_need_a_model_and_leave_the_users_data_alone():
    data = torch.ones(MB // 64, 64)
    assert (memdig.dig(data).by_role, memdig.dig(data).parameter_count) == ({}, None)
    weight = torch.ones(64, 2, requires_grad=True)
    run = [torch.optim.SGD([weight], lr=1), data, (data[:10] @ weight).sum()]
    roles = memdig.dig(run).by_role
    assert (roles["parameters"], roles["activations"]) == (weight.nbytes, 4)
    assert memdig.dig(run[0], exclude=[".param_groups"]).by_role["parameters"] == 0


def test_a_graph_is_one_part_split_by_operation():
    report = memdig.dig(in_training())
    saved = node_at(report, SAVED)
    assert saved.array_bytes == report.by_role["activations"] - 4
    assert {child.path.removeprefix(SAVED): child.array_bytes for child in saved.children} == {
        "<AddmmBackward0>": 6 * 256_000,
        "<NativeBatchNormBackward0>": 6 * (256_000 + 512),
        "<ReluBackward0>": 256_000,
        "<TBackward0>": 0,
    }
    for text in repr(report), report.tree(cutoff=0, depth=9), report.table(top=None):
        assert "saved for backward" in text
        assert "next_functions" not in text
    assert max(len(node.path) for node in nodes(report.root)) < 100


def test_weights_in_one_buffer_lend_no_bytes_to_their_saved_views():
    model = network(2)
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    torch.nn.utils.vector_to_parameters(weights, model.parameters())
    report = memdig.dig(Box(model=model, loss=model(torch.randn(10, 64)).sum()))
    saved = sum(array.held_bytes for array in report.arrays if array.path.startswith(SAVED))
    assert (saved, report.by_role["parameters"]) == (
        report.by_role["activations"] - 4,
        weights.nbytes,
    )


def test_the_paths_that_python_follows_are_aliases():
    run = in_training()
    saved = [array for array in memdig.dig(run).arrays if array.path.startswith(SAVED)]
    assert len(saved) > 30
    for array in saved:
        [*_, alias] = array.aliases
        assert follow(run, alias).shape == array.shape


@pytest.mark.parametrize(
    ("pattern", "arrays"),
    [
        (".loss.grad_fn.next_functions[0][0]._saved_result", 1),
        ("*._saved_input", 6),
        (".loss.grad_fn", 13),
        (SAVED, 13),
        ("*<NativeBatchNormBackward0>", 6),
    ],
)
def test_budgets_match_both_kinds_of_path(pattern, arrays):
    run = in_training()
    for subject in run, memdig.dig(run):
        assert_footprint(subject, paths={pattern: "4.5 MB"})
        with pytest.raises(AssertionError, match="over"):
            assert_footprint(subject, paths={pattern: arrays * 250_000})


@pytest.mark.parametrize("pattern", ["*.variable", "*.next_functions[2][0]"])
def test_a_report_alone_bounds_a_path_that_ends_at_no_saved_tensor(pattern):
    report = memdig.dig(in_training())
    assert_footprint(report, paths={pattern: "4.5 MB"})
    with pytest.raises(AssertionError):
        assert_footprint(report, paths={pattern: "50 kB"})


@pytest.mark.parametrize("pattern", ["*._saved_input", "*<NativeBatchNormBackward0>"])
def test_both_kinds_of_path_can_be_excluded(pattern):
    run = in_training()
    report = memdig.dig(run, exclude=[pattern])
    check_sums(report)
    assert memdig.dig(run).array_bytes - report.array_bytes == pytest.approx(6 * 256_000, rel=0.01)


@pytest.mark.parametrize("pattern", [".loss", ".loss.grad_fn", SAVED])
def test_a_whole_graph_can_be_excluded(pattern):
    report = memdig.dig(in_training(), exclude=[pattern], analyze=True)
    assert (report.by_role["activations"], codes(report)) == (0, [])


def test_a_snapshot_has_roles_and_finds_stored_losses():
    program = """
        import memdig, torch
        model = torch.nn.Linear(500, 500, bias=False)
        losses = [model(torch.ones(500, 500)).sum() for _ in range(6)]
        report = memdig.snapshot()
        [found] = [each for each in report.findings if each.code == "attached-graph"]
        assert sum(report.by_role.values()) == report.total_bytes
        print(found.path, found.saving_bytes // 10**6, report.by_role["parameters"])
    """
    assert run_python(program).split() == ["__main__.losses[*]", "6", str(MB)]


def held_in_odd_ways(model):
    hidden = model[:3](torch.randn(50, 64))
    loss = (model[3:](hidden) + hidden)[:, :5].sum()
    twice = torch.autograd.grad(loss, hidden, create_graph=True)[0]
    leaf = torch.ones(9, requires_grad=True)
    accumulator = (leaf * 2).grad_fn.next_functions[0][0]
    held = [hidden, loss, twice, loss.grad_fn.next_functions[0][0], accumulator, leaf * leaf]
    return [loss.grad_fn, accumulator, held, held[::-1], [model, *held], hidden[:2]]


def test_regrouping_loses_nothing_however_a_graph_is_held():
    for obj in held_in_odd_ways(network(2)):
        memdig.sizeof(obj)  # torch makes some Python objects when first asked for them
        report = memdig.dig(obj)
        check_sums(report)
        assert report.total_bytes == memdig.sizeof(obj)
        assert not any("next_functions" in path for path in paths(report))


@pytest.mark.parametrize("after_backward", [False, True])
@pytest.mark.parametrize("keyed", [False, True])
def test_many_losses_make_one_finding_whose_saving_is_real(after_backward, keyed):
    model = network(1)
    losses = [model(torch.randn(16, 64)).mean() for _ in range(300)]
    if after_backward:
        sum(losses).backward()
    run = Box(model=model, losses={f"s{i}": x for i, x in enumerate(losses)} if keyed else losses)
    del losses
    before = memdig.dig(run)
    found = finding(before)
    assert (found.path, "300 tensors" in found.message) == (".losses[*]", True)
    assert "`.item()`" in found.message
    for key in list(run.losses) if keyed else range(300):
        run.losses[key] = run.losses[key].detach()
    after = memdig.dig(run)
    assert codes(after) == []
    # A detached tensor also needs no room for a gradient.
    assert before.total_bytes - after.total_bytes == pytest.approx(
        found.saving_bytes, abs=300 * 200
    )


def test_tensors_that_share_a_graph_are_detached_together():
    model = network()
    outputs = model(torch.randn(1000, 64))
    run = [model, outputs, outputs.sum()]
    found = finding(memdig.dig(run))
    assert (found.path, "also detach [2]" in found.message) == ("[1]", True)
    assert "`.item()`" not in found.message
    assert found.saving_bytes == pytest.approx(12 * 256_000, rel=0.02)
    assert "while anything else holds the model" in finding(memdig.dig(run[2])).message


def test_a_view_keeps_the_graph_of_its_base():
    model = network()
    outputs = model(torch.randn(1000, 64))
    with torch.no_grad():
        run = [model, outputs[:900]]
    assert finding(memdig.dig(run)).path == "[1]"


def test_a_long_chain_of_operations():
    total = weight = torch.ones(1, requires_grad=True)
    for _ in range(5000):
        total = total + weight
    report = memdig.dig(total)
    assert finding(report).saving_bytes > 0.99 * report.total_bytes
    assert max(len(node.path) for node in nodes(report.root)) < 100


class Trainer:
    """Everything in it would be narrowed or shared, if its values were all that mattered."""

    def __init__(self):
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Embedding(100, 200), nn.Linear(200, 200), nn.Linear(200, 100))
        self.model.register_buffer("mask", torch.ones(200, 200).tril())
        self.model[0].weight = nn.Parameter(torch.randn(1000, 200)[:100])
        nn.init.eye_(self.model[1].weight)
        nn.init.zeros_(self.model[2].weight)
        self.target = copy.deepcopy(self.model).requires_grad_(False)
        self.prompt = torch.eye(200, requires_grad=True)
        self.sums = [torch.zeros(200, 200), torch.zeros(200, 200)]
        self.tokens = torch.randint(100, (200, 100))
        self.labels = self.tokens.clone()
        self.optimiser = torch.optim.Adam(self.model.parameters())
        self.loss = self.step()

    def step(self):
        hidden = self.model[:2](self.tokens[[0]][0]) @ self.model.mask @ self.prompt
        loss = nn.functional.cross_entropy(self.model[2](hidden), self.labels[[0]][0])
        self.optimiser.zero_grad(set_to_none=False)
        loss.backward(retain_graph=True)
        self.optimiser.step()
        with torch.no_grad():
            self.target[1].weight.lerp_(self.model[1].weight, 0.5)
            self.sums[0] += self.prompt.grad
        return loss

    def outcome(self):
        return [self.step(), self.step(), *self.sums, *self.target.parameters()]


def follow_advice(obj, advice):
    names = {"obj": obj, "torch": torch}
    if shared := re.search(r"same contents as (\S+);", advice.message):
        exec(f"obj{advice.path} = obj{shared[1]}", names)
    elif (fix := re.search("`(.*?)`", advice.message)[1]).startswith("p.data"):
        exec(fix, {"p": follow(obj, advice.path)})
    else:
        exec(f"obj{advice.path} = obj{advice.path}{fix}", names)


def test_training_goes_on_unchanged_after_following_every_piece_of_advice():
    advised, untouched = Trainer(), Trainer()
    report = memdig.dig(advised, analyze=True)
    assert {(advice.code, advice.path) for advice in report.findings} == {
        ("attached-graph", ".loss"),
        ("duplicate", ".labels"),
        ("pinned-buffer", ".model[0].weight"),
    }
    for advice in report.findings:
        follow_advice(advised, advice)
    assert all(map(torch.equal, advised.outcome(), untouched.outcome()))


def test_a_dataset_is_narrowed_only_with_the_way_back():
    images, labels = torch.randint(256, (MB,)).float(), torch.randint(10, (MB,))
    advice = finding(memdig.dig([images, labels], analyze=True), "downcast")
    assert advice.path == "[0]"
    assert re.findall("`(.*?)`", advice.message) == [".to(torch.uint8)", ".to(torch.float32)"]
