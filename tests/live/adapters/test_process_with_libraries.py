import json

import pytest
from helpers import run_python

APP = """
    import gc, json
    import memdig, numpy as np, pyarrow as pa, pyarrow.compute as pc, torch

    net = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.Tanh())
    net(torch.ones(8, 256))
    column = pa.array(np.arange(10**6))
    pc.add(column, 1)
    losses, kept = [], []
    gc.disable()
    with memdig.watch() as watch:
        losses += [net(torch.ones(1024, 256)).mean() for _ in range(10)]
        cycle = {"tensor": torch.ones(2**21)}
        cycle["self"] = cycle
        del cycle
        kept.append([pc.add(column, i) for i in range(8)][3])
    weights = torch.ones(1000)
    row, detached, copied = weights[:10], weights.detach(), weights.clone()
    before, after = watch.diff.before, watch.diff.after
    print(json.dumps({
        "grown": [(row.path, row.count, round(row.delta_bytes / 2**20)) for row in watch.grown],
        "findings": [finding.code for finding in watch.findings],
        "at the start": [finding.code for finding in before.findings],
        "garbage": after.process.parts["garbage"] - before.process.parts["garbage"],
        "holders": memdig.holders(weights).paths,
    }))
"""


@pytest.mark.linux
def test_tensors_graphs_and_arrows_pool():
    pytest.importorskip("torch")
    pytest.importorskip("pyarrow")
    found = json.loads(run_python(APP))
    assert found["grown"] == [["__main__.losses[*]", 10, 20], ["__main__.kept[0]", 1, 8]]
    assert {"attached-graph", "garbage", "allocator-free"} == set(found["findings"])
    assert found["at the start"] == []
    assert found["garbage"] == pytest.approx(8 * 2**20, rel=0.1)
    assert sorted(found["holders"]) == ["__main__.detached", "__main__.row", "__main__.weights"]


FRAMES = """
    import json
    import memdig, numpy as np, pandas as pd

    frame = pd.DataFrame({"city": np.arange(200_000) % 30, "rain": 0.5})
    pd.get_dummies(frame[:9], columns=["city"], dtype=float)
    kept, found = [], []
    for step in [
        "dummies = pd.get_dummies(frame, columns=['city'], dtype=float)",
        "frame['wind'] = np.ones(len(frame))",
        "frame = pd.concat([frame, pd.DataFrame(np.ones((len(frame), 3)))], axis=1)",
        "kept += [pd.DataFrame(np.ones((10**5, 4)), columns=[*'abcd']) for _ in range(6)]",
    ]:
        with memdig.watch() as watch:
            exec(step)
        row = watch.grown[0]
        found.append((row.path, row.mostly_in, round(row.delta_bytes / 8e5)))
    print(json.dumps(found))
"""


def test_a_frame_s_growth_is_not_blamed_on_one_of_its_columns():
    pytest.importorskip("pandas")
    dummies, *others = json.loads(run_python(FRAMES))
    assert dummies[:2] == ["__main__.dummies", ""] and dummies[2] >= 60
    assert others == [
        ["__main__.frame['wind']", "", 2],
        ["__main__.frame", "", 6],
        ["__main__.kept[*]", "", 24],
    ]


OWNERS = """
    import copy, gc, json
    import memdig, numpy as np, pandas as pd, pyarrow as pa, torch
    from sklearn.neighbors import KDTree

    def make():
        return [
            copy.deepcopy(torch.ones(1000)),
            pd.DataFrame({"a": np.ones(1000)}),
            pd.Series(np.ones(1000)),
        ]

    copied = copy.deepcopy(torch.ones(10**6))
    values, points = np.ones(10**6), np.ones((1000, 3))
    frame, tree = pd.DataFrame(values, copy=False), KDTree(points)
    encoded = pa.array(np.arange(1000) % 10).dictionary_encode()
    encoded.indices, encoded.dictionary
    make()
    with memdig.watch() as watch:
        kept = [make() for _ in range(200)]
    print(json.dumps({
        "copied": memdig.holders(copied).paths,
        "values": memdig.holders(values).paths,
        "points": memdig.holders(points).paths,
        "encoded": memdig.holders(encoded).paths,
        "manager": memdig.holders(frame._mgr).paths,
        "grown": [row.path for row in watch.grown],
        "growth": sum(row.delta_bytes for row in watch.grown) / memdig.sizeof(kept),
    }))
"""


def test_the_parts_of_a_librarys_object_are_not_held_from_c():
    for library in ("torch", "pandas", "pyarrow", "sklearn"):
        pytest.importorskip(library)
    found = json.loads(run_python(OWNERS))
    assert found["copied"] == ["__main__.copied"]
    assert found["values"] == ["__main__.values", "__main__.frame[0]"]
    assert found["points"] == ["__main__.points", "__main__.tree.get_arrays()[0]"]
    assert found["encoded"] == ["__main__.encoded"]
    assert found["manager"] == ["__main__.frame<internal>"]
    assert found["grown"] == ["__main__.kept[*]"]
    assert found["growth"] == pytest.approx(1, abs=0.02)
