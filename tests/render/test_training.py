"""The first screen of a model in mid-training."""

import pytest

import memdig

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def reports():
    layers = [torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh()) for _ in range(30)]
    model = torch.nn.Sequential(*layers)
    state = {"model": model, "optimizer": torch.optim.Adam(model.parameters())}
    before = memdig.dig(state)
    model(torch.ones(256, 64)).sum().backward()
    state["optimizer"].step()
    state["loss"] = model(torch.ones(256, 64)).sum()
    return before, memdig.dig(state)


def test_three_rows_say_what_is_big(reports):
    graph, optimizer, layers = repr(reports[1]).splitlines()[2:5]
    assert graph.startswith("['loss'].grad_fn ") and "saved for backward: " in graph
    assert optimizer.startswith("['optimizer'].state<value *> ×60 ")
    assert layers.startswith("['model'][*][0].weight ×30 ") and "50% of it gradients" in layers


def test_every_view_is_narrow_and_says_what_to_do(reports):
    for shown in (reports[1], memdig.diff(*reports)):
        for text in (repr(shown), shown.table(), shown.tree(), shown.to_markdown()):
            assert max(map(len, text.splitlines())) < 200
            assert ".detach()" in text and "By role" in text
            assert "next_functions" not in text and "param_groups" not in text
