"""Run the core tests, and those of tables, on CPython for Windows under Wine.

    python scripts/test_windows.py [PYTEST ARGUMENT ...]

It needs micromamba, and Debian's wine, wine64 and gcc-mingw-w64-x86-64-win32. What it installs
stays in .venv-windows. One test reads freed memory on purpose, and pytest prints the access
violation that memdig then catches.
"""

import configparser
import os
import shutil
import subprocess
import sys

from suites import CORE_TESTS, ROOT, TABLE_TESTS

VERSION = "3.12"
HOME = ROOT / ".venv-windows"
PYTHON = HOME / "python"
PACKAGES = PYTHON / "Lib" / "site-packages"
KERNELS = ROOT / "memdig" / "_live" / "kernels"
COMPILER = "x86_64-w64-mingw32-gcc"

LIBRARIES = ["pandas", "polars", "pyarrow"]
# pip reads markers such as `sys_platform` for the system that it runs on, so it misses these.
ONLY_ON_WINDOWS = ["colorama", "tzdata"]
# Rust libraries such as polars do not load without this function, which Wine 8 lacks.
RANDOM_BYTES = """
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL ProcessPrng(BYTE *to, SIZE_T size) { return RtlGenRandom(to, size); }
"""


def run(*command, input=None):
    if subprocess.run(command, input=input, text=True).returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}")


def install():
    project = configparser.ConfigParser()
    project.read(ROOT / "setup.cfg")
    own = project["options"]["install_requires"] + project["options.extras_require"]["test-core"]
    requirements = [*filter(None, own.splitlines()), *LIBRARIES, *ONLY_ON_WINDOWS]
    record = PYTHON / "requirements.txt"
    if record.exists() and record.read_text().splitlines() == requirements:
        return
    shutil.rmtree(PYTHON, ignore_errors=True)
    conda = ["--platform", "win-64", "--override-channels", "--channel", "conda-forge"]
    run("micromamba", "create", "--yes", "--quiet", "--prefix", PYTHON, *conda, f"python={VERSION}")
    (PYTHON / "DLLs" / "_wmi.pyd").unlink()  # Wine 8 cannot serve it, and Python can do without
    run(COMPILER, "-shared", "-xc", "-", "-o", PYTHON / "bcryptprimitives.dll", input=RANDOM_BYTES)
    wheels = ["--platform", "win_amd64", "--python-version", VERSION, "--only-binary", ":all:"]
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--upgrade",
        "--no-warn-conflicts",
        "--no-compile",
    ]
    run(*pip, *wheels, "--target", PACKAGES, *requirements)
    record.write_text("\n".join(requirements))


def build_accelerator():
    digits = VERSION.replace(".", "")
    run(
        *(COMPILER, "-shared", "-O2", "-Wall", f"-I{PYTHON / 'include'}"),
        *sorted(KERNELS.glob("speedups/*.c")),
        PYTHON / f"python{digits}.dll",
        *("-o", KERNELS / f"_speedups.cp{digits}-win_amd64.pyd"),
    )


def in_wine(path):
    return "Z:" + str(path).replace("/", "\\")


def main():
    if missing := [tool for tool in ("micromamba", "wine", COMPILER) if not shutil.which(tool)]:
        sys.exit(f"not on PATH: {', '.join(missing)}\n\n{__doc__}")
    install()
    build_accelerator()
    settings = {
        "WINEPREFIX": str(HOME / "wine"),
        "WINEPATH": in_wine(PYTHON / "Library" / "bin"),
        "WINEDEBUG": "-all",
        # No dialogues from .NET's installer or the debugger. Microsoft's own C runtime, which comes
        # with Python, in place of Wine's, which lacks functions that numpy 2 calls.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=;ucrtbase=n",
        "PYTHONPATH": in_wine(ROOT),
        "MEMDIG_NO_SKIPS": "1",
    }
    arguments = sys.argv[1:]
    if not any(argument.startswith("tests") for argument in arguments):
        arguments += [
            *CORE_TESTS,
            *TABLE_TESTS,
            "tests/recorder/test_run.py",
            "tests/attach/test_from_outside.py",
        ]
    command = ["wine", PYTHON / "python.exe", "-m", "pytest", "-q", *arguments]
    # Python does not start under Wine with a file for its output, so that goes through a pipe.
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | settings, **streams) as tests:
        while output := tests.stdout.read1():
            os.write(sys.stdout.fileno(), output)
    return tests.returncode


if __name__ == "__main__":
    sys.exit(main())
