"""Unpack the glibc of Debian unstable into a folder, without changing the system."""

import shlex
import shutil
import subprocess
from pathlib import Path

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def mirror():
    """The one that the system's apt uses for Debian, or None on other systems."""
    if not shutil.which("apt-get"):
        return None
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    return next(iter(subprocess.check_output(command, text=True).split()), None)


def python_on_newest_glibc(python: Path) -> Path:
    """A script beside `python` that runs it so. It becomes `sys.executable`, for subprocesses."""
    home = python.parents[1] / "glibc"
    shutil.rmtree(home, ignore_errors=True)
    (home / "lists" / "partial").mkdir(parents=True)
    (home / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror()} unstable main\n")
    settings = {
        "Dir::Etc::SourceList": home / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": home / "lists",
        "Dir::Cache": home,
        "APT::Sandbox::User": "root",
    }
    apt = ["apt-get", "-qq", *(f"--option={name}={value}" for name, value in settings.items())]
    subprocess.run([*apt, "update", "--error-on=any"], check=True)
    subprocess.run([*apt, "download", "libc6/unstable"], cwd=home, check=True)
    [package] = home.glob("libc6_*.deb")
    print(package.name, flush=True)
    subprocess.run(["dpkg", "--extract", package, home], check=True)
    [libc] = home.glob("usr/lib/*/libc.so.6")
    [loader] = libc.parent.glob("ld-linux*")
    start = shlex.join(map(str, [loader, "--library-path", libc.parent]))
    script = python.with_name("python-on-newest-glibc")
    script.write_text(f'#!/bin/sh\nexec {start} --argv0 "$0" {shlex.quote(str(python))} "$@"\n')
    script.chmod(0o755)
    return script
