import types

import numpy as np
import pytest

from memdig._live.graph.graph import Graph
from memdig._live.report.measure import live_arrays
from memdig._live.walk.scope import Scope
from memdig._live.walk.walk import walk

SOURCE = """
table = ones(1)
class Loader:
    cache = ones(2)
def predict(x, weights=ones(3)):
    return "a constant of its code"
"""


@pytest.fixture
def module():
    made = types.ModuleType("train")
    vars(made).update(ones=np.ones, __builtins__={"__build_class__": __build_class__})
    exec(SOURCE, vars(made))
    del made.ones
    return made


def walked(module, **options):
    scope = Scope.whole_program(exclude_objects=[__build_class__])
    return walk(object(), scope, keep_edges=True, roots=[("train", module)], **options)


def test_modules_classes_functions_and_code_are_walked(module):
    found = walked(module)
    assert set(live_arrays(Graph(found))) == {
        "train.table",
        "train.Loader.cache",
        "train.predict.__defaults__[0]",
    }


def test_the_constants_of_code_are_counted_to_the_byte(module):
    totals = []
    for length in (1000, 3000):
        constants = (None, "-" * length, (bytes(length),))
        module.predict.__code__ = module.predict.__code__.replace(co_consts=constants)
        del constants
        totals.append(int(walked(module).sizes.sum()))
    assert totals[1] - totals[0] == 4000


def test_unreached_are_asked_for_once_the_roots_are_walked(module):
    lost, part = np.ones(4), np.ones(5)

    def unreached(find, described):
        nodes = find(np.array([id(module.table), id(lost)], np.int64))
        assert (nodes >= 0).tolist() == [True, False]
        return [("<lost>", lost)], (find(np.array([id(module.Loader)], np.int64)), [part])

    arrays = live_arrays(Graph(walked(module, unreached=unreached)))
    assert arrays["<lost>"] is lost
    assert arrays["train.Loader<internal>"] is part
