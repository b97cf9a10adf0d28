"""Turning a target on the command line into a report or a live object."""

import argparse
import contextlib
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .._base.errors import InputError
from .._base.files import file_error, file_name
from .streams import note, prints_to_stderr

if TYPE_CHECKING:
    from .._api.report import Report

TARGETS_HELP = """\
targets:
  package.module:name, script.py:name    an object; 'name()' calls it first
  report.json                            a saved report, or a baseline
  data.h5, .npy, .npz, .parquet, .zarr   stored arrays and tables
  model.pt, model.safetensors, FOLDER    a model, of which nothing is loaded or run
  model.onnx, .gguf, .keras, .pt2        the same
  model.pkl, model.joblib                the same; with --trust, the loaded object
  pid:1234                               a running process
  shm:NAME, shm:                         shared memory
  ngpu:FILE                              a GPU allocation log
"""

_OBJECT = re.compile(r"(?P<home>.+):(?P<name>[^\W\d]\w*(?:\.[^\W\d]\w*)*)(?P<call>\(\))?")


def add_target_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--exclude",
        metavar="PATH",
        action="append",
        default=[],
        help="leave out the paths that match; * is the only wildcard; may be repeated",
    )
    parser.add_argument(
        "--trust",
        action="store_true",
        help="load pickle, joblib and torch files and measure the object, which runs their code",
    )
    parser.add_argument(
        "--native",
        action="store_true",
        help="also measure the native handles that have a formula, such as xgboost's",
    )


def file_of(target: str) -> str:
    """The file that a target reads, if it names one."""
    named = _OBJECT.fullmatch(target)
    if named and not os.path.exists(target):
        target = named["home"]
    return os.path.expanduser(target.removeprefix("ngpu:"))


@contextlib.contextmanager
def opened(target: str, options: argparse.Namespace) -> Iterator[object]:
    """A report for a saved or scanned target, and otherwise the object. Its prints go to stderr."""
    from .._api.scan import recognises, scan
    from .isolation import isolated_if_hdf5
    from .pickles import unpickled
    from .user_code import named_object, own_imports

    path = file_name(target)
    named = _OBJECT.fullmatch(target)
    with prints_to_stderr():
        if _is_trusted(path, options):
            with own_imports(None):
                yield _with_flags_checked(unpickled(path), target, options)
        elif recognises(target):
            if options.native:
                note(f"--native adds nothing to {target}, which is not a live object")
            flags = {name: getattr(options, name, False) for name in ("analyze", "sample", "attrs")}
            yield isolated_if_hdf5(lambda: scan(target, exclude=options.exclude, **flags), target)
        elif named and not os.path.exists(path):
            home = os.path.expanduser(named["home"])
            with own_imports(home):
                subject = named_object(home, named["name"], call=bool(named["call"]))
                yield _with_flags_checked(subject, target, options)
        else:
            yield _with_flags_checked(_saved_report(path), target, options)


def _with_flags_checked(subject: object, target: str, options: argparse.Namespace) -> object:
    """Some flags come too late for a target that is already a report."""
    from .._api.report import is_report
    from .._model.nodes import all_nodes
    from .._model.paths import parse_patterns

    if not is_report(subject):
        return subject
    for pattern in parse_patterns(options.exclude):
        paths = [array.path for array in subject.arrays]
        paths += [node.path for node in all_nodes(subject.root)]
        if any(map(pattern.covers, paths)):
            raise InputError(
                f"--exclude cannot take {pattern.text} out of {target}, which is already a report; "
                "make it again with that flag"
            )
    for flag in ("analyze", "sample", "attrs", "native"):
        if getattr(options, flag, False):
            note(f"--{flag} adds nothing to {target}, which is already a report")
    return subject


def report_of(subject: object, options: argparse.Namespace) -> "Report":
    from .._api.report import is_report

    if is_report(subject):
        return subject
    from .._api.objects import dig

    analyze = getattr(options, "analyze", False)
    return dig(subject, analyze=analyze, exclude=options.exclude, native=options.native)


def measured(target: str, options: argparse.Namespace) -> "Report":
    with opened(target, options) as subject:
        return report_of(subject, options)


def _is_trusted(path: str, options: argparse.Namespace) -> bool:
    """Whether the target is a file that is loaded, and not scanned."""
    from .._stores.formats import identify
    from .pickles import LOADED_FORMATS

    try:
        return options.trust and os.path.isfile(path) and identify(path).name in LOADED_FORMATS
    except OSError as cause:
        raise file_error("read", path, cause) from cause


def _saved_report(path: str) -> "Report":
    from .._api.load import load
    from .._stores.formats import identify

    if not os.path.exists(path):
        raise InputError(_why_not_found(path))
    if os.path.isfile(path) and not path.lower().endswith(".json") and os.access(path, os.R_OK):
        found = identify(path)
        if found.name != "json" and path.endswith(".py"):
            raise InputError(f"name an object in the script, as {path}:name or '{path}:name()'")
        if found.name != "json":
            raise InputError(f"{path} is not a saved report, and {found.refusal}")
    return load(path)


def _why_not_found(target: str) -> str:
    if ":" in os.path.splitdrive(target)[1]:
        return (
            f"{target} is neither a file nor an object: after the colon comes a name such as "
            "model, run.model or build(), without arguments or brackets"
        )
    return f"{target}: no such file; for an object, write package.module:name or script.py:name"
