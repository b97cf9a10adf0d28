"""What a report says of optimiser state, and of models whose weights are packed or absent."""

import pickle

import pytest
import torch
from helpers import codes, follow
from torch import nn

import memdig
from memdig.testing import assert_footprint


def test_optimiser_state_names_its_parameter(tmp_path):
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4))
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(2, 8)).sum().backward()
    optimizer.step()
    training = {"optimizer": optimizer, "model": model}
    report = memdig.dig(training)
    owned = [row for row in report.arrays if row.belongs_to]
    assert len(owned) == 3 * 4
    for row in owned:
        position = int(row.path.partition("<value ")[2].partition(">")[0])
        assert row.belongs_to.startswith("['model']")
        assert follow(training, row.belongs_to) is list(optimizer.state)[position]
    report.save(tmp_path / "report.json")
    for copy in pickle.loads(pickle.dumps(report)), memdig.load(tmp_path / "report.json"):
        assert list(copy.arrays) == list(report.arrays)
    combined = memdig.combine({"run": report})
    assert "['run']['model'][2].bias" in {row.belongs_to for row in combined.arrays}
