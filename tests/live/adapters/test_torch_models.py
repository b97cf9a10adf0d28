"""What a report says of optimiser state, and of models whose weights are packed or absent."""

import pickle

import pytest
import torch
from helpers import codes, follow
from torch import nn

import memdig
from memdig._cli import main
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


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.plain = nn.Linear(512, 512), nn.Linear(64, 32, bias=False)
        self.lstm = nn.LSTM(16, 24, num_layers=2, bidirectional=True)
        self.gru, self.cell, self.norm = nn.GRU(16, 8), nn.GRUCell(5, 7), nn.LayerNorm(9)


def count_of(model):
    return sum(parameter.numel() for parameter in model.parameters())


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
class TestQuantised:
    def test_packed_weights_are_counted(self):
        model = Mixed()
        quantised = torch.ao.quantization.quantize_dynamic(model)
        assert count_of(quantised) == count_of(model.norm)
        assert memdig.dig(quantised).parameter_count == count_of(model)

    def test_so_are_those_of_convolutions_and_embeddings(self):
        layers = torch.ao.nn.quantized
        convolution = layers.Conv2d(8, 16, 3, groups=2)
        convolution.set_weight_bias(convolution.weight(), torch.zeros(16))
        expected = count_of(nn.Conv2d(8, 16, 3, groups=2)) + 100 * 12
        assert memdig.dig([convolution, layers.Embedding(100, 12)]).parameter_count == expected

    @pytest.mark.linux
    def test_their_memory_is_parameters(self):
        quantised = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(1024, 1024)))
        roles = memdig.dig(quantised).by_role
        assert roles["parameters"] == pytest.approx(1024 * 1024, rel=0.1)
        assert roles["other"] < 50_000

    def test_a_state_dict_counts_them_too(self):
        model = nn.Sequential(nn.Linear(64, 64))
        report = memdig.dig(torch.ao.quantization.quantize_dynamic(model).state_dict())
        assert report.parameter_count == count_of(model)
        assert report.by_role["parameters"] == 64 * 64 + 64 * 4


def test_a_model_on_the_meta_device_says_what_it_would_take_and_passes():
    def build():
        model = nn.Sequential(nn.Embedding(1000, 256), nn.BatchNorm1d(256), nn.Linear(256, 1000))
        model[2].weight = model[0].weight
        return {"model": model, "copy": None}

    with torch.device("meta"):
        empty = build()
    report = memdig.dig(empty)
    [finding] = report.findings
    assert (finding.code, finding.path, finding.saving_bytes) == ("meta-device", "['model']", None)
    would_take = memdig.format_size(memdig.dig(build()).array_bytes)
    assert would_take in finding.message
    assert would_take in repr(report)
    assert report.exact
    assert_footprint(empty, "100 KiB")

    empty["copy"] = empty["model"].state_dict()
    assert would_take in memdig.dig(empty).findings[0].message
    assert "meta-device" not in codes(memdig.dig(build()))


def test_the_check_command_passes_on_that_and_says_so(tmp_path, capsys):
    memdig.dig(nn.Linear(1024, 1024, bias=False, device="meta")).save(tmp_path / "model.json")
    assert main(["check", str(tmp_path / "model.json"), "--max", "1MB"]) == 0
    assert "it would take 4.0 MiB" in capsys.readouterr().err


def test_roles_leave_out_the_temporaries_that_the_manuals_tools_see():
    from torch.distributed._tools.mem_tracker import MemTracker

    model, batch = nn.Linear(8, 1024), torch.ones(1024, 8)
    with (tracker := MemTracker()):
        loss = model(batch).sum()
        loss.backward()
    assert tracker.get_tracker_snapshot("peak")[batch.device]["Total"] > 4 * 1024 * 1024
    assert memdig.dig([model, batch, loss]).total_bytes < 1024 * 1024
