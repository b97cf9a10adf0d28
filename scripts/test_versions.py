"""Run the core tests on each supported CPython that can be found, and on older libraries.

    python scripts/test_versions.py [PYTHON ...]

It looks on PATH and among pyenv's and conda's installations, and takes any others as arguments.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VERSIONS = ["3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15", "3.15t"]
CORE_TESTS = [
    *(f"tests/live/{part}" for part in ("kernels", "walk", "graph", "report")),
    "tests/values",
]
OLDER_PANDAS = ["pandas==2.*", "pyarrow", "polars"]
OLDEST_NUMPY = "numpy==1.23.*"
IDENTIFY = (
    "import sys; assert sys.implementation.name == 'cpython'; import ensurepip; "
    "print('%d.%d%s' % (*sys.version_info[:2], getattr(sys, 'abiflags', '')))"
)


def candidates():
    yield from sys.argv[1:]
    yield sys.executable
    yield from filter(None, (shutil.which(f"python{version}") for version in VERSIONS))
    homes = {"PYENV_ROOT": ".pyenv", "MAMBA_ROOT_PREFIX": "micromamba", "CONDA_PREFIX": ".conda"}
    for variable, default in homes.items():
        home = Path(os.environ.get(variable, Path.home() / default))
        for folder in ("versions", "envs"):
            yield from sorted(home.glob(f"{folder}/*/bin/python3"))


def interpreters():
    found = {}
    for python in candidates():
        answer = subprocess.run([python, "-c", IDENTIFY], capture_output=True, text=True)
        if answer.stdout.strip() in VERSIONS:
            found.setdefault(answer.stdout.strip(), python)
        elif python in sys.argv[1:]:
            sys.exit(f"{python} is not a supported CPython")
    return found


def passes(name, python, *requirements, tests=CORE_TESTS):
    print(f"== {name}", flush=True)
    environment = ROOT / ".venv-versions" / name
    inside = environment / "bin" / "python"
    pip = [inside, "-m", "pip", "install", "--quiet", "--editable", ".[test-core]", *requirements]
    commands = [[python, "-m", "venv", environment], pip]
    commands.append([inside, "-m", "pytest", "-q", *tests])
    # Only a free-threaded build may go without the accelerator, and so skip its tests.
    settings = os.environ | {"MEMDIG_NO_SKIPS": "" if name.endswith("t") else "1"}
    return all(subprocess.run(each, cwd=ROOT, env=settings).returncode == 0 for each in commands)


def main():
    found = interpreters()
    results = {version: passes(version, found[version]) for version in sorted(found)}
    if "3.11" in found:  # the only supported Python that numpy 1.23 has wheels for
        results["numpy-1.23"] = passes("numpy-1.23", found["3.11"], OLDEST_NUMPY)
        tables = ["tests/live/adapters/test_tables.py"]
        results["pandas-2"] = passes("pandas-2", found["3.11"], *OLDER_PANDAS, tests=tables)
    for name in [*VERSIONS, "numpy-1.23", "pandas-2"]:
        print(f"{name:11}", {True: "passed", False: "FAILED", None: "not found"}[results.get(name)])
    return not (results and all(results.values()))


if __name__ == "__main__":
    sys.exit(main())
