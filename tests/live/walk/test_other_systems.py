"""Interpreters, systems and library versions that this one can only simulate."""

import ctypes
import importlib
import sys
import types

import numpy as np
import pytest
from helpers import Box, codes

import memdig
from memdig._live import adapters
from memdig._live.adapters.native import cpp_class
from memdig._runtime.cpython import classes


def test_no_extension_type_is_standard_where_libraries_cannot_be_told_apart(monkeypatch):
    monkeypatch.setattr(classes, "library_at", lambda address: None)
    is_in_interpreter = classes._is_in_interpreter.__wrapped__
    assert not is_in_interpreter(id(np.ndarray))
    assert all(is_in_interpreter(id(cls)) for cls in (list, types.FunctionType))


@pytest.mark.linux
@pytest.mark.parametrize("top_bit", [0, 1 << 63])
def test_apple_silicon_marks_the_pointer_to_a_cpp_class_s_name(top_bit):
    name = ctypes.create_string_buffer(b"N5arrow10PoolBufferE", 64)
    type_info = (ctypes.c_size_t * 2)(0, ctypes.addressof(name) | top_bit)
    vtable = (ctypes.c_size_t * 2)(ctypes.addressof(type_info), 0)
    assert cpp_class.__wrapped__(ctypes.addressof(vtable) + 8) == name.value


def test_an_adapter_that_cannot_be_imported_leaves_its_library_unmeasured(monkeypatch, tmp_path):
    (tmp_path / "ancient_.py").write_text("from ancient import added_later")
    monkeypatch.setattr(adapters, "__path__", [*adapters.__path__, str(tmp_path)])
    monkeypatch.setitem(adapters._FILES, "ancient", "ancient")
    monkeypatch.setitem(sys.modules, "ancient", types.ModuleType("ancient"))
    importlib.invalidate_caches()
    tensor = type("Tensor", (Box,), {"__module__": "ancient"})(data=np.ones(10))
    report = memdig.dig([tensor])
    assert (codes(report), report.array_bytes) == (["unmeasured"], 80)
    assert "added_later" in report.findings[0].message
