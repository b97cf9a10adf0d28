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
  data.h5, data.npy, data.npz            stored arrays
  shm:NAME, shm:                         shared memory
  ngpu:FILE                              a GPU allocation log
  model.pkl, model.joblib                only with --trust: loading runs its code
"""

_OBJECT = re.compile(r"(?P<home>.+):(?P<name>[^\W\d]\w*(?:\.[^\W\d]\w*)*)(?P<call>\(\))?")
_HEAD_BYTES = 1024


def add_target_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--exclude",
        metavar="PATH",
        action="append",
        default=[],
        help="leave out the paths that match; * is the only wildcard; may be repeated",
    )
    parser.add_argument(
        "--trust", action="store_true", help="load pickle and joblib files, which runs their code"
    )
    parser.add_argument(
        "--native",
        action="store_true",
        help="also measure what C, C++ and Rust libraries keep behind an object's handles",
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
    from .user_code import named_object, own_imports

    path = file_name(target)
    named = _OBJECT.fullmatch(target)
    with prints_to_stderr():
        if recognises(target):
            flags = {name: getattr(options, name, False) for name in ("analyze", "sample", "attrs")}
            yield scan(target, exclude=options.exclude, **flags)
        elif named and not os.path.exists(path):
            home = os.path.expanduser(named["home"])
            with own_imports(home):
                subject = named_object(home, named["name"], call=bool(named["call"]))
                yield _with_flags_checked(subject, target, options)
        else:
            with own_imports(None) if options.trust else contextlib.nullcontext():
                yield _with_flags_checked(_from_file(path, trust=options.trust), target, options)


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


def _from_file(path: str, *, trust: bool) -> object:
    from .._api.diffs import load
    from .._saved.reader import looks_saved
    from .._stores.formats import file_format
    from .pickles import looks_pickled, unpickled

    if not os.path.exists(path):
        raise InputError(_why_not_found(path))
    if not os.path.isfile(path):  # a pipe can be read only once, so it gets no first look
        return load(path)
    try:
        with open(path, "rb") as stream:
            head = stream.read(_HEAD_BYTES)
    except OSError as cause:
        raise file_error("read", path, cause) from cause
    if looks_saved(head) or path.lower().endswith(".json"):
        return load(path)
    if path.endswith(".py"):
        raise InputError(f"name an object in the script, as {path}:name or '{path}:name()'")
    if looks_pickled(path, head):
        if not trust:
            raise InputError(
                f"{path} looks like a pickle or joblib file, and loading it would run its code; "
                "pass --trust if you trust it"
            )
        return unpickled(path, head)
    reason = "it cannot be scanned"
    try:
        file_format(path)
    except InputError as cause:
        reason = str(cause)
    raise InputError(f"{path} is not a saved report or a pickle, and {reason}")


def _why_not_found(target: str) -> str:
    if ":" in os.path.splitdrive(target)[1]:
        return (
            f"{target} is neither a file nor an object: after the colon comes a name such as "
            "model, run.model or build(), without arguments or brackets"
        )
    return f"{target}: no such file; for an object, write package.module:name or script.py:name"
