"""Patterns against a plain search that spells every path, and shares no code with the real one."""

import random

import numpy as np
import pytest
from helpers import Box

import memdig
from memdig._api.objects import graph_of
from memdig._live.graph import select
from memdig._live.graph.select import Selector
from memdig._live.graph.steps import Steps, pack
from memdig._live.walk.scope import Scope
from memdig._model.paths import PathPattern

PATTERNS = [
    "*.a",
    "*.b*",
    "*[1]",
    ".a*[0]",
    "*['é*",
    "*[1*]",
    "*.a.b",
    "*<key 0>",
    "*[(1, 2)]",
    "*\\n*",
    "*0, 1]",
]


def tangle(seed):
    pick = random.Random(seed)
    boxes = [Box() for _ in range(12)]

    def value():
        one, other = pick.choices(boxes, k=2)
        cells = np.array([[None, one]])
        keyed = {"é*": one, 1: other, 12: [], (1, 2): one, 10**200: other}
        keyed |= {"it's\n": other} if seed % 2 else {}
        return pick.choice([one, one, [one, other], keyed, cells, "x" * pick.randrange(99)])

    for box in boxes:
        box.a, box.b = value(), value()
    return boxes[0]


def plain_search(graph, pattern):
    """The last edges of the matches, and the bytes under them."""
    steps, edges = Steps(graph), np.arange(len(graph.targets), dtype=np.int32)
    texts = list(map(steps.text, pack(*steps.label(edges, graph.sources(edges))[:2]).tolist()))
    seen, matches, counted = set(), [], set()

    def onward(node):
        return [(e, graph.targets[e]) for e in range(graph.offsets[node], graph.offsets[node + 1])]

    def search(path, state):
        for edge, target in onward(path[-1]):
            after = pattern.advance(state, texts[edge])
            if target in path:
                continue
            if texts[edge] and pattern.accepts(after):
                matches.append(edge)
                under = [target]
                for node in under:
                    under += {t for _, t in onward(node) if t not in path and t not in under}
                counted.update(under)
            elif after and (target, after) not in seen:
                seen.add((target, after))
                search([*path, target], after)

    search([0], pattern.start)
    return matches, sum(graph.sizes[node] for node in counted) if matches else None


@pytest.mark.parametrize("seed", range(25))
def test_matches_and_their_bytes(seed):
    graph = graph_of(tangle(seed), Scope())
    selector = Selector(graph)
    for pattern in map(PathPattern, PATTERNS):
        found = selector.matching_edges(pattern).tolist(), selector.bytes_under(pattern)
        assert found == plain_search(graph, pattern), pattern.text


def test_steps_far_into_a_large_graph():
    records = [{"n": n + 0.5, f"key {n}": np.ones(1)} for n in range(9000)]
    report = memdig.dig(records, exclude=["[8999]", "*['key 8*']"])
    assert len(report.arrays) == 9000 - 1111


@pytest.mark.parametrize("shared_sees_all", [False, True])
def test_a_budget_on_a_tree_with_parents_and_shared_data_is_linear(monkeypatch, shared_sees_all):
    class Counted:
        def __init__(self, column):
            self.column, self.reads = column, 0

        def __getitem__(self, at):
            self.reads += 1
            return self.column[at]

    def start(self, graph, original=select.Reach.__init__):
        original(self, graph)
        self._costs = counters[-1] = Counted(self._costs)

    monkeypatch.setattr(select.Reach, "__init__", start)
    counters = []
    for size in (100, 1000):
        shared, nodes = [[n] for n in range(size)], []
        for at in range(size):
            nodes.append(Box(kids=[], parent=nodes[(at - 1) // 3] if at else None))
            nodes[-1].data = Box(owner=nodes[-1], shared=shared)
            if at:
                nodes[-1].parent.kids.append(nodes[-1])
        shared += nodes if shared_sees_all else []
        counters.append(None)
        assert Selector(graph_of(nodes[0], Scope())).bytes_under(PathPattern("*.data"))
    assert counters[1].reads < 15 * counters[0].reads


def test_a_huge_key_is_short_in_paths_and_whole_for_patterns():
    cache = {"a" * 5000: np.ones(1), ("b" * 5000,): np.ones(2)}
    shown = [array.path for array in memdig.dig(cache).arrays]
    assert len(set(shown)) == 2
    assert all(path.startswith("[<key of 500") and len(path) < 50 for path in shown)
    assert not memdig.dig(cache, exclude=["['aaa*']", "[('bbb*',)]"]).arrays


def test_a_folded_path_from_the_tree_is_a_pattern_that_matches():
    state = {Box(): np.ones(1000) for _ in range(6)}
    folded = memdig.dig(state).root.children[0].path
    assert folded == "<value *>"
    assert not memdig.dig(state, exclude=folded).arrays


@pytest.mark.parametrize("callback", ["select.Spelling.spell", "select._Automaton.move"])
def test_ctrl_c_gets_out_of_a_search(monkeypatch, callback):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(f"memdig._live.graph.{callback}", interrupt)
    with pytest.raises(KeyboardInterrupt):
        memdig.dig(tangle(0), exclude="*.b")
