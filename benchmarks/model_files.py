"""How long `scan` takes on model files, and how much memory: python benchmarks/model_files.py

It writes one 2 GB file at a time to the temporary folder. Each scan runs in a fresh interpreter,
and its time is that of the CPU.
"""

import argparse
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import gguf
import h5py
import joblib
import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
import torch
import zarr
from tabulate import tabulate

# Seconds and megabytes.
WITH_NUMPY_ALONE, WITH_A_LIBRARY = (1, 100), (2, 200)
ARRAYS, TOKENS = 200, 128_000

SCAN = """
import json, re, resource, sys, time
import memdig
start = time.process_time()
report = memdig.scan(sys.argv[1], analyze=sys.argv[2] == "True")
helper = resource.getrusage(resource.RUSAGE_CHILDREN)
seconds = time.process_time() - start + helper.ru_utime + helper.ru_stime
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) + helper.ru_maxrss
print(json.dumps([seconds, peak * 1024 / 1e6, report.logical_bytes]))
"""


def scanned(path, analyze=False):
    command = [sys.executable, "-c", SCAN, path, str(analyze)]
    settings = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # its idle threads spin at first
    return json.loads(subprocess.check_output(command, env=settings))


def with_pickle(protocol):
    def write(value, path):
        with open(path, "wb") as stream:
            pickle.dump(value, stream, protocol)

    return write


def with_torch(**options):
    def write(arrays, path):
        torch.save({name: torch.from_numpy(each) for name, each in arrays.items()}, path, **options)

    return write


def with_onnx(**options):
    def write(arrays, path):
        model = onnx.helper.make_model(onnx.helper.make_graph([], "graph", [], []))
        for name, each in arrays.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(each, name))
        onnx.save(model, path, format="protobuf", **options)

    return write


def write_pt2(arrays, path):
    module = torch.nn.Identity()
    for name, each in arrays.items():
        module.register_buffer(name.replace(".", "_"), torch.from_numpy(each))
    with open(path, "wb") as stream:
        torch.export.save(torch.export.export(module, (0,)), stream)


def write_gguf(arrays, path):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list([f"token {at}" for at in range(TOKENS)])
    writer.add_token_types([1] * TOKENS)
    writer.add_token_merges([f"left{at} right" for at in range(2 * TOKENS)])
    for name, each in arrays.items():
        writer.add_tensor(name, each)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_keras(arrays, path):
    """Keras's layout, without the memory that a model of this size would take."""
    with h5py.File(weights := f"{path}.h5", "w") as file:
        for at, each in enumerate(arrays.values()):
            file[f"layers/dense_{at}/vars/0"] = each
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("config.json", "{}")
        archive.write(weights, "model.weights.h5")
    os.remove(weights)


def write_parquet(arrays, path):
    pq.write_table(pa.table(arrays), path, row_group_size=100_000, use_dictionary=False)


def write_zarr(arrays, path):
    group = zarr.open_group(path, mode="w")
    for name, each in arrays.items():
        group.create_array(name, data=each, chunks=(250_000,), compressors=None)


WRITERS = {
    "pickle, protocol 5": (with_pickle(5), WITH_NUMPY_ALONE),
    "joblib": (joblib.dump, WITH_NUMPY_ALONE),
    "torch.save": (with_torch(), WITH_NUMPY_ALONE),
    "torch.save, legacy": (with_torch(_use_new_zipfile_serialization=False), WITH_NUMPY_ALONE),
    "safetensors": (safetensors.numpy.save_file, WITH_NUMPY_ALONE),
    ".pt2": (write_pt2, WITH_NUMPY_ALONE),
    f"GGUF, {TOKENS:,} tokens": (write_gguf, WITH_A_LIBRARY),
    ".keras": (write_keras, WITH_A_LIBRARY),
    "ONNX, external data": (with_onnx(save_as_external_data=True, location="data"), WITH_A_LIBRARY),
    "ONNX, one file": (with_onnx(), None),
    "Parquet": (write_parquet, WITH_A_LIBRARY),
    "Zarr": (write_zarr, WITH_A_LIBRARY),
}
CROWDS = {
    "terms in a vocabulary": lambda count: {f"term {at}": at for at in range(count)},
    "small dicts": lambda count: [{"id": at, "score": 0.5} for at in range(count)],
    "small arrays": lambda count: [np.ones(3) for _ in range(count)],
}


def large_files(path, total_bytes):
    # Overlapping windows on one array make a large file from little memory.
    length = total_bytes // ARRAYS // 4
    noise = np.random.default_rng(0).standard_normal(length + ARRAYS, dtype=np.float32)
    arrays = {f"layers.{at}.weight": noise[at : at + length] for at in range(ARRAYS)}
    for name, (write, target) in WRITERS.items():
        shutil.rmtree(Path(path).parent)
        Path(path).parent.mkdir()
        write(arrays, path)
        seconds, megabytes, logical_bytes = scanned(path)
        assert logical_bytes == 4 * length * ARRAYS
        verdict = ""
        if target is not None:
            is_met = seconds < target[0] and megabytes < target[1]
            verdict = f"{target[0]} s, {target[1]} MB: {'met' if is_met else 'MISSED'}"
        yield name, seconds, megabytes, *scanned(path, analyze=True)[:2], verdict


def crowded_files(path, counts):
    for name, make in CROWDS.items():
        row = [name]
        for count in counts:
            with_pickle(5)(make(count), path)
            seconds, megabytes, _ = scanned(path)
            row.append(seconds)
        yield *row, round(megabytes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="a factor for every size")
    scale = parser.parse_args().scale
    counts = [int(count * scale) for count in (30_000, 100_000, 300_000)]
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "model"))
        headers = [f"{2 * scale:g} GB file", "s", "MB", "analyze, s", "analyze, MB", "target"]
        formats = ["", ".2f", ".0f", ".1f", ".0f", ""]
        rows = list(large_files(path, int(2e9 * scale)))
        print(tabulate(rows, headers, "github", floatfmt=formats))
        path = str(Path(folder, "crowd"))
        headers = ["Pickle of", *(f"{count:,}, s" for count in counts), "the last, MB"]
        print(f"\n{tabulate(crowded_files(path, counts), headers, 'github', floatfmt='.2f')}")
    return any("MISSED" in row[-1] for row in rows)


if __name__ == "__main__":
    sys.exit(main())
