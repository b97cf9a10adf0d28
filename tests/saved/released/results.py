"""The results whose pickles lie in this folder.

Commit 8a2c0df wrote the pickles and baseline.json. Never write them again: they stand for what
users have stored.
"""

import numpy as np

import memdig


def model(rows=100):
    weights = np.arange(rows * 200.0).reshape(rows, 200)
    layers = [np.ones(50, "f4") for _ in range(6)]
    return {"weights": weights, "tied": weights, "head": np.ones(20_000)[:4], "layers": layers}


def results(folder):
    import h5py

    with h5py.File(folder / "data.h5", "w") as file:
        file["raw/counts"] = np.arange(40_000) % 3
        file["raw/counts"].attrs["unit"] = "photons"
        file["latest"] = h5py.SoftLink("/raw/counts")
    return {
        "dug": memdig.dig(model(), analyze=True),
        "scanned": memdig.scan(folder / "data.h5", analyze=True, sample=True, attrs=True),
        "diff": memdig.diff(memdig.dig(model()), memdig.dig(model(150))),
        "comparison": memdig.compare_sizes(model()),
        "shrunk": memdig.shrink(folder / "data.h5", folder / "small.h5"),
    }
