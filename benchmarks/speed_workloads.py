"""What speed.py and snapshot.py measure. Each function is given about how many objects to make."""

import json
import random

import numpy as np


class Vertex:
    def __init__(self, weight):
        self.weight = weight
        self.left = self.right = None


class Layer:
    def __init__(self):
        self.weights = np.ones(16)
        self.head = self.weights[:4]


class Link:
    def __init__(self, following):
        self.next = following


def imports(objects):
    import pandas  # noqa: F401
    import torch  # noqa: F401
    from transformers import GPT2LMHeadModel, pipeline  # noqa: F401


def int_lists(objects):
    return [list(range(1000 + n, 1064 + n)) for n in range(objects // 65)]


def linked(objects):
    link = None
    for _ in range(objects):
        link = Link(link)
    return link


def records(objects):
    return [_record(n) for n in range(objects // 7)]


def _record(n):
    return {"id": 1000 + n, "name": f"user {n}", "score": n / 7, "tags": [f"a{n}", f"b{n}"]}


def json_lines(objects):
    """Each record has its own keys, so it is 11 objects and not 7."""
    return [json.loads(json.dumps(_record(n))) for n in range(objects // 11)]


def cyclic(objects):
    choose = random.Random(0).choice
    vertices = [Vertex(n / 3) for n in range(objects // 2)]
    for vertex in vertices:
        vertex.left, vertex.right = choose(vertices), choose(vertices)
    return vertices


def arrays(objects):
    return [Layer() for _ in range(objects // 3)]


def strings(objects):
    return [f"string number {n}" for n in range(objects)]


def chain(objects):
    link = None
    for _ in range(objects):
        link = [link]
    return link


def keyed(objects):
    return {f"key {n}": n / 3 for n in range(objects // 2)}


class Branch:
    def __init__(self, parent, shared):
        self.parent, self.children, self.data = parent, [], {"owner": self, "shared": shared}


def family(branches):
    """A tree whose every branch refers to its parent, and to one table as large as the tree."""
    shared = [[n / 3] for n in range(branches)]
    made = [Branch(None, shared)]
    for at in range(1, branches):
        made.append(Branch(made[(at - 1) // 4], shared))
        made[-1].parent.children.append(made[-1])
    return made[0]


def tensors(count):
    import torch

    return [torch.ones(4) for _ in range(count)]


def forest(trees):
    from sklearn.ensemble import RandomForestClassifier

    data = np.random.default_rng(0).random((50, 4))
    return RandomForestClassifier(trees, max_depth=3, random_state=0).fit(data, data[:, 0] > 0.5)


def series(count):
    import pandas as pd

    return [pd.Series(np.arange(10.0)) for _ in range(count)]


def labelled_series(count):
    import pandas as pd

    return [pd.Series([1, 2, 3], index=["a", "b", "c"]) for _ in range(count)]


def frames(count):
    import pandas as pd

    return [pd.DataFrame({"a": np.arange(10.0), "b": np.arange(10)}) for _ in range(count)]
