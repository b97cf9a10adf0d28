"""What the pickles and saved reports in this folder are of.

Commit 2cc35ba wrote them. Never write them again: they stand for what users have stored. The
snapshot, the growth and the holders are of a program that put five arrays in the list `kept`.
"""

import numpy as np
import torch


def training():
    torch.manual_seed(0)
    net = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(6)))
    optimiser = torch.optim.Adam(net.parameters())
    net(torch.ones(8, 64)).sum().backward()
    optimiser.step()
    return {"net": net, "optimiser": optimiser, "loss": net(torch.ones(256, 64)).sum()}


def checkpoint(folder):
    state = training()
    contents = {name: state[name].state_dict() for name in ("net", "optimiser")}
    torch.save({**contents, "history": np.arange(5000.0)}, folder / "checkpoint.pt")
    return folder / "checkpoint.pt"
