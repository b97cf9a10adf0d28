"""Where a test's baseline is kept, and which test may write it."""

import contextlib
import hashlib
import re
import unicodedata
from dataclasses import replace

import pytest

from .._api.load import load
from .._api.report import Report
from .._base.errors import InputError
from .._base.files import MissingFileError, make_folder_for, write_text
from .._budgets.baseline import condensed
from .._model.records import Finding, Measurement
from .._render.text.terminal import printable
from .._saved.writer import report_json

UPDATE = "pytest --memdig-update"

_FOLDER = "footprints"
_LONGEST_STEM = 80
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9])(\.|$)", re.IGNORECASE)
_SIGNATURE = "This baseline was written by "


class BaselineFile:
    def __init__(self, item: pytest.Item, name: str) -> None:
        self._item = item
        self._path = shown = item.path.parent / _FOLDER / item.path.stem / _file_name(name)
        with contextlib.suppress(ValueError):
            shown = shown.relative_to(item.config.rootpath)
        self.shown = shown.as_posix()

    def read(self, *, to_update: bool) -> Report | None:
        try:
            return load(self._path)
        except MissingFileError:
            return None
        except InputError as cause:
            if to_update:
                return None
            raise InputError(f"{cause}. To write it again, run `{UPDATE}`.") from None

    def clash(self, report: Report, old: Report | None) -> str | None:
        """Why writing would spoil another test's baseline, if it would."""
        name = self._path.name
        for other in self._path.parent.glob("*.json"):
            if other.name != name and other.name.casefold() == name.casefold():
                return (
                    f"{self.shown} differs only in case from {other.name}, so they are one file "
                    "on Windows and macOS. Rename one footprint, or delete the file that is unused."
                )
        if old is None or old.total_bytes == report.total_bytes:
            return None
        # Tests that run together are compared at the end of the run.
        writer, module = _writer(old), self._item.path
        running = {_test_name(item) for item in self._item.session.items if item.path == module}
        if writer is None or writer in running or not self._is_defined(writer):
            return None
        return (
            f"{self.shown} holds another size, written by {printable(writer)}, which is not in "
            "this run. Give each footprint its own name. If both tests mean the same object, "
            "update them together; if that test no longer uses the name, delete the file."
        )

    def write(self, report: Report, old: Report | None) -> str:
        """Returns what became of the file."""
        writer = _test_name(self._item)
        is_same = old is not None and report_json(old, by_path=True) == baseline_text(
            report, _writer(old)
        )
        if old is None or not is_same or not self._is_defined(_writer(old)):
            make_folder_for(self._path)
            write_text(self._path, baseline_text(report, writer))
        return "recorded" if old is None else "unchanged" if is_same else "updated"

    def _is_defined(self, test: str | None) -> bool:
        found = getattr(self._item, "module", None)
        for name in (test or "").split("::"):
            found = getattr(found, name, None)
        return found is not None


def baseline_text(report: Measurement, writer: str | None = None) -> str:
    baseline = condensed(report)
    if writer is not None:
        signature = Finding(code="baseline", path="", message=f"{_SIGNATURE}{writer}.")
        baseline = replace(baseline, findings=(*baseline.findings, signature))
    return report_json(baseline, by_path=True)


def _writer(baseline: Report) -> str | None:
    signatures = (finding.message for finding in baseline.findings if finding.code == "baseline")
    return next((text.removeprefix(_SIGNATURE).removesuffix(".") for text in signatures), None)


def _test_name(item: pytest.Item) -> str:
    """Its name within its module, such as "TestModel::test_size", whichever case it is."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    return "::".join([*classes, getattr(item, "originalname", item.name)])


def _file_name(name: str) -> str:
    """A name that every file system takes. A digest keeps apart names that had to be changed."""
    name = unicodedata.normalize("NFC", name)
    stem = re.sub(r"[^A-Za-z0-9_.\[\]-]+", "_", name).strip(".")[:_LONGEST_STEM]
    if _RESERVED_ON_WINDOWS.match(stem):
        stem = f"_{stem}"
    if stem != name:
        stem += "-" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return f"{stem}.json"
