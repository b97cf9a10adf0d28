"""Run the core tests on each supported CPython, and the adapters' tests on old libraries.

    python scripts/test_versions.py [--torch VERSION] [--only NAME] [PYTHON ...]

It looks on PATH and among pyenv's and conda's installations, and takes any others as arguments.
With MEMDIG_NO_SKIPS set, as in CI, it fails unless it finds CPython 3.11, 3.12 and 3.13.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from suites import CORE_TESTS, ROOT, TABLE_TESTS

REQUIRED = ["3.11", "3.12", "3.13"]
VERSIONS = [*REQUIRED, "3.13t", "3.14", "3.14t", "3.15", "3.15t"]
IDENTIFY = (
    "import sys; assert sys.implementation.name == 'cpython'; import ensurepip; "
    "print('%d.%d%s' % (*sys.version_info[:2], getattr(sys, 'abiflags', '')))"
)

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


def interpreters(given):
    found = {}
    for python in candidates(given):
        answer = subprocess.run([python, "-c", IDENTIFY], capture_output=True, text=True)
        if answer.stdout.strip() in VERSIONS:
            found.setdefault(answer.stdout.strip(), python)
        elif python in given:
            sys.exit(f"{python} is not a supported CPython")
    return found


def passes(name, python, requirements, tests):
    print(f"== {name}", flush=True)
    environment = ROOT / ".venv-versions" / name
    inside = environment / "bin" / "python"
    pip = [inside, "-m", "pip", "install", "--quiet", "--editable", ".[test-core]", *requirements]
    jobs = ["-n", os.environ.get("JOBS", "auto"), "--dist", "loadfile"]
    commands = [[python, "-m", "venv", environment], pip]
    commands.append([inside, "-m", "pytest", "-q", *jobs, *tests])
    # Only a free-threaded build may go without the accelerator, and so skip its tests.
    settings = os.environ | {"MEMDIG_NO_SKIPS": "" if name.endswith("t") else "1"}
    return all(subprocess.run(each, cwd=ROOT, env=settings).returncode == 0 for each in commands)


def environments(torch):
    """The name, Python version, further requirements and tests of each."""
    yield from ((version, version, [], CORE_TESTS) for version in VERSIONS)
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
    missing = [version for version in REQUIRED if version not in found]
    if missing and os.environ.get("MEMDIG_NO_SKIPS"):
        return f"CPython {', '.join(missing)} not found; install it, or give its path"
    results = {
        name: passes(name, found[version], requirements, tests) if version in found else None
        for name, version, requirements, tests in environments(options.torch)
        if not options.only or name in options.only
    }
    for name, result in results.items():
        print(f"{name:12}", {True: "passed", False: "FAILED", None: "not found"}[result])
    return False in results.values() or True not in results.values()


if __name__ == "__main__":
    sys.exit(main())
