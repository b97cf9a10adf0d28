"""Run the core tests on each supported CPython, and the adapters' tests on old libraries.

    python scripts/test_versions.py [--torch VERSION] [--only NAME] [PYTHON ...]

It looks on PATH and among pyenv's and conda's installations, and takes any others as arguments.
With MEMDIG_NO_SKIPS set, as in CI, every one is required, and micromamba installs those missing.
On Debian, it also runs the native tests on the newest glibc.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from newest_glibc import mirror, python_on_newest_glibc
from suites import CORE_TESTS, ROOT, TABLE_TESTS

VERSIONS = ["3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"]
HOME = ROOT / ".venv-versions"
IS_REQUIRED = bool(os.environ.get("MEMDIG_NO_SKIPS"))
IDENTIFY = (
    "import sys; assert sys.implementation.name == 'cpython'; import ensurepip; "
    "print('%d.%d%s' % (*sys.version_info[:2], getattr(sys, 'abiflags', '')))"
)

# Stored results must open on every version. A few of their tests need h5py or torch.
SAVED_TESTS = [
    "tests/saved",
    "--deselect=tests/saved/test_pickles.py::test_released_results_equal_fresh_ones",
    "--deselect=tests/saved/test_pickles.py::test_a_new_pickle_names_no_module_inside_memdig",
    "--deselect=tests/saved/test_second_release.py::test_the_paths_are_still_those_of_the_release",
]
# These depend on the list of threads, and on how a running Python can be reached.
ATTACH_TESTS = [
    "tests/attach/test_reporting_copy.py",
    "tests/attach/test_attach.py::test_a_process_answers_whatever_it_is_doing_and_goes_on_as_it_was",
]
NATIVE_TESTS = [
    "tests/runtime",
    *(f"tests/live/{part}" for part in ("native", "process", "walk/test_allocations.py")),
]
ADAPTERS = "tests/live/adapters"
OLDEST_TESTS = [
    *CORE_TESTS,
    *TABLE_TESTS,
    *(
        f"{ADAPTERS}/test_{name}.py"
        for name in ("formulas", "jax", "other_libraries", "sklearn_scipy")
    ),
    "tests/stores/test_hdf5.py",
    "tests/stores/test_hdf5_bloat.py",
    "tests/shrink/test_shrink.py",
]
# These make objects that the oldest releases do not have, or rely on their newer internals.
NEED_NEWER = [
    "adapters/test_jax.py::test_a_tree_s_structure_keeps_its_static_fields",
    "adapters/test_jax.py::test_keys_and_settings_raise_no_alarm",
    "adapters/test_other_libraries.py::test_a_string_dtype_s_text_is_counted_as_an_estimate",
    "adapters/test_tables.py::test_a_scalar_of_an_extension_type_is_judged_by_its_storage",
    "adapters/test_tables.py::test_arrow_against_its_own_pool[batch]",
    "adapters/test_tables.py::test_arrow_against_its_own_pool[runs]",
    "adapters/test_tables.py::test_arrow_against_its_own_pool[views]",
    "adapters/test_tables.py::test_polars_columns_are_lower_bounds_and_are_not_rechunked",
    "adapters/test_torch.py::test_looking_does_not_copy_freeze_or_call_a_subclass",
    "adapters/test_torch.py::test_meta_shared_and_mapped_tensors",
    "adapters/test_torch.py::test_saved_activations_fire_no_hooks_and_go_with_backward",
    "graph/test_rows.py::test_no_column_can_be_written_to[<lambda>2]",
]


def candidates(given):
    yield from given
    yield sys.executable
    yield from filter(None, (shutil.which(f"python{version}") for version in VERSIONS))
    homes = {"PYENV_ROOT": ".pyenv", "MAMBA_ROOT_PREFIX": "micromamba", "CONDA_PREFIX": ".conda"}
    for variable, default in homes.items():
        home = Path(os.environ.get(variable, Path.home() / default))
        for folder in ("versions", "envs"):
            yield from sorted(home.glob(f"{folder}/*/bin/python3"))
    yield from HOME.glob("python-*/bin/python3")


def interpreters(given):
    found = {}
    for python in candidates(given):
        answer = subprocess.run([python, "-c", IDENTIFY], capture_output=True, text=True)
        if answer.stdout.strip() in VERSIONS:
            found.setdefault(answer.stdout.strip(), python)
        elif python in given:
            sys.exit(f"{python} is not a supported CPython")
    return found


def install(version):
    prefix = HOME / f"python-{version}"
    package = f"python={version.rstrip('t')}.*=*_cp{version.replace('.', '')}"
    if version in ("3.11", "3.12"):  # these have no free-threaded build to be told apart from
        package = f"python={version}"
    channel = ["--override-channels", "--channel", "conda-forge"]
    subprocess.run(["micromamba", "create", "-qy", "-p", prefix, *channel, package], check=True)
    return prefix / "bin" / "python3"


def passes(name, python, requirements, tests):
    print(f"== {name}", flush=True)
    inside = HOME / name / "bin" / "python"
    pip = [inside, "-m", "pip", "install", "--quiet", "--editable", ".[test-core]", *requirements]
    if any(subprocess.call(each, cwd=ROOT) for each in ([python, "-m", "venv", HOME / name], pip)):
        return False
    if name == "glibc":
        inside = python_on_newest_glibc(inside)
    jobs = ["-n", os.environ.get("JOBS", "auto"), "--dist", "loadfile"]
    if name.endswith("t"):  # a free-threaded build has no accelerator
        tests = [test for test in tests if test != "tests/live/kernels"]
    command = [inside, "-m", "pytest", "-q", *jobs, *tests]
    return subprocess.call(command, cwd=ROOT, env=os.environ | {"MEMDIG_NO_SKIPS": "1"}) == 0


def environments(torch):
    """The name, Python version, further requirements and tests of each."""
    tests = CORE_TESTS + SAVED_TESTS + ATTACH_TESTS  # "oldest" runs the core tests on 3.11
    yield from ((version, version, [], tests) for version in VERSIONS[1:])
    if IS_REQUIRED or mirror():
        yield "glibc", "3.11", [], NATIVE_TESTS
    left_out = [f"--deselect=tests/live/{test}" for test in NEED_NEWER]
    yield "oldest", "3.11", ["--requirement", "scripts/oldest.txt"], OLDEST_TESTS + left_out
    # The oldest polars comes again, since the test of its rows needs a newer Arrow.
    yield "pandas-2", "3.11", ["pandas==2.*", "pyarrow", "polars==1.3.0"], TABLE_TESTS
    if torch:
        tests = [f"{ADAPTERS}/test_torch.py", *left_out]
        yield f"torch-{torch}", "3.11", [f"torch=={torch}", "numpy<2"], tests


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pythons", metavar="PYTHON", nargs="*")
    parser.add_argument("--torch", metavar="VERSION", help="try this one too, a download of GBs")
    parser.add_argument("--only", metavar="NAME", action="append", help="such as 3.12 or oldest")
    options = parser.parse_args()
    found = interpreters(options.pythons)
    results = {}
    for name, version, requirements, tests in environments(options.torch):
        if options.only and name not in options.only:
            continue
        if IS_REQUIRED and version not in found:
            found[version] = install(version)
        python = found.get(version)
        results[name] = python and passes(name, python, requirements, tests)
    for name, result in results.items():
        print(f"{name:12}", {True: "passed", False: "FAILED", None: "not found"}[result])
    return False in results.values() or True not in results.values()


if __name__ == "__main__":
    sys.exit(main())
