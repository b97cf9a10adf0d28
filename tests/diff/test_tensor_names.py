"""The same tensor has one row in a diff, however each side spells its path."""

import copy
import dataclasses
import functools

import numpy as np
import pytest

import memdig
from memdig._model.paths import former_spelling

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model():
    config = transformers.GPT2Config(n_layer=3, n_embd=32, n_head=2, vocab_size=99)
    return transformers.GPT2LMHeadModel(config)


def scanned(value):
    torch.save(value, "model.pt")
    return memdig.scan("model.pt")


def array_changes(before, after):
    change = memdig.diff(before, after)
    assert sum(row.delta_bytes for row in change.changes) == change.delta_bytes
    return {row.path: row.delta_bytes for row in change.changes if row.is_array and row.delta_bytes}


def unmatched(before, after):
    rows = memdig.diff(before, after).changes
    return {
        row.path for row in rows if row.is_array and None in (row.before_bytes, row.after_bytes)
    }


WRAPPERS = {
    "state dict": lambda model: scanned(model.state_dict()),
    "checkpoint": lambda model: scanned({"epoch": 3, "state_dict": model.state_dict()}),
    "any key": lambda model: scanned({"student": model.state_dict()}),
    "parallel": lambda model: scanned(torch.nn.DataParallel(model).state_dict()),
    "module": scanned,
    "loaded": memdig.dig,
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_same_weights_as_a_folder_and_in_another_form(model, wrapper):
    model.save_pretrained("saved")
    saved, other = memdig.scan("saved"), WRAPPERS[wrapper](model)
    assert not unmatched(saved, other) | unmatched(other, saved)
    assert not array_changes(saved, other)
    model.transformer.h[1].mlp.c_fc.half()
    other = WRAPPERS[wrapper](model)
    changes = array_changes(saved, other)
    assert sorted(changes.values()) == [-2 * 32 * 128, -2 * 128]
    assert changes.keys() <= {row.path for row in other.arrays}


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize("measure", [memdig.dig, lambda model: scanned(model.state_dict())])
def test_a_model_beside_its_peft_version_shows_the_adapter(model, measure):
    peft = pytest.importorskip("peft")
    tuned = peft.get_peft_model(copy.deepcopy(model), peft.LoraConfig(target_modules=["c_attn"]))
    changes = array_changes(measure(model), measure(tuned))
    assert all("lora_" in path for path in changes)
    assert sum(changes.values()) == sum(p.nbytes for p in tuned.parameters() if p.requires_grad)


def test_a_second_copy_is_what_was_added(model):
    weights = model.state_dict()
    both = scanned({"ema": copy.deepcopy(weights), "model": weights})
    changes = array_changes(scanned(weights), both)
    assert {path[:7] for path in changes} == {"['ema']"}


def test_other_tensors_and_arrays_in_memory_do_not_line_up():
    layer = torch.nn.Linear(9, 9)
    assert len(unmatched(scanned({"encoder": layer}), scanned({"decoder": layer}))) == 4
    assert (
        len(unmatched(memdig.dig({"a": np.ones(9)}), memdig.dig({"model": {"a": np.ones(9)}}))) == 2
    )


def test_a_caches_former_step_meets_its_present_one():
    cached = functools.cache(lambda size: np.ones(size))
    cached(1000)
    now = memdig.dig({"f": cached})
    rows = tuple(dataclasses.replace(row, path=former_spelling(row.path)) for row in now.arrays)
    assert rows[0].path != now.arrays[0].path
    assert not unmatched(dataclasses.replace(now, arrays=rows), now)
