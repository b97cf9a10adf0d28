"""The report that users hold: a measurement, and the ways to show and save it."""

import os
import warnings
from dataclasses import dataclass, fields
from typing import Self, TypeGuard

from .._base.errors import InputError
from .._base.files import FilePath, file_name, write_text
from .._model.records import FrozenDict, Measurement, Node
from .._pickles import pickles_by_name
from .._render.text import table, tree
from .._render.text.terminal import Text

_METHOD_BY_SUFFIX = {".html": "to_html", ".htm": "to_html", ".md": "to_markdown", ".csv": "to_csv"}


@pickles_by_name
@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Measurement):
    """How big something is, which part is big, and what to do about it.

    It is immutable plain data, and holds no reference to what was inspected. Printed, it shows
    its largest parts, its totals and its findings.

    Example:
        >>> import memdig, numpy as np
        >>> report = memdig.dig({"weights": np.zeros(1024)})
        >>> report.array_bytes, report.arrays[0].path
        (8192, "['weights']")
    """

    @classmethod
    def _of(cls, measurement: Measurement) -> Self:
        return cls(**{field.name: getattr(measurement, field.name) for field in fields(cls)})

    def __repr__(self) -> str:
        return table.first_screen(self)

    def table(self, *, top: int | None = None, si: bool = False, fold: bool = False) -> str:
        """The arrays with their whole paths, largest first, then the totals and the findings.

        Args:
            top: How many rows to list, or None for all. The others are summed in one line.
            si: Write kB and MB, in powers of 1000, and not KiB and MiB.
            fold: Give like arrays one row, and large parts outside arrays theirs, as `repr` does.

        Example:
            >>> import memdig, numpy as np
            >>> report = memdig.dig({"weights": np.zeros(1024)})
            >>> print(report.table(top=30))
            path ...
            ['weights']  (1024,)  float64   8.0 KiB
            ...
        """
        _check_count("top", top)
        return Text(table.table(self, top=top, si=si, path_width=None, fold=fold))

    def tree(
        self,
        *,
        depth: int | None = 6,
        cutoff: float = 0.01,
        top: int | None = 8,
        si: bool = False,
    ) -> str:
        """Each part under the one that holds it, with the bytes that removing it would free.

        Args:
            depth: How many levels to show, or None for all.
            cutoff: Parts under this fraction of the total are summed as "N more".
            top: How many children of a part to show, or None for all.
            si: Write kB and MB, and not KiB and MiB.

        Example:
            >>> import memdig, numpy as np
            >>> report = memdig.dig({"weights": np.zeros(1024)})
            >>> print(report.tree(depth=2))
            (root) ... 100%  dict
            ...
        """
        _check_count("depth", depth)
        _check_count("top", top)
        if not isinstance(cutoff, int | float) or not 0 <= cutoff <= 1:
            raise InputError(f"cutoff must be a fraction from 0 to 1, such as 0.01, not {cutoff!r}")
        return Text(tree.tree(self, depth=depth, cutoff=cutoff, top=top, si=si))

    # The other formats are imported on first use, to keep the first `dig` quick.

    def to_markdown(self, *, top: int | None = 20, si: bool = False) -> str:
        """The totals, the largest parts and the findings, for a pull request or a job summary.

        Args:
            top: How many parts to list, with like arrays folded. None lists every single array.
            si: Write kB and MB, and not KiB and MiB.

        Example:
            >>> import memdig, numpy as np
            >>> report = memdig.dig({"weights": np.zeros(1024)})
            >>> print(report.to_markdown(top=5))
            **Total ...
        """
        from .._render.markdown import report_markdown

        _check_count("top", top)
        return report_markdown(self, top=top, si=si)

    def to_csv(self) -> str:
        """One row for each array, with exact bytes. An unknown value is an empty cell.

        Example:
            >>> import memdig, numpy as np
            >>> report = memdig.dig({"weights": np.zeros(1024)})
            >>> print(report.to_csv())
            path,type,shape,dtype,nbytes,held_bytes,...
        """
        from .._render.csv import report_csv

        return report_csv(self)

    def to_html(self, *, title: str = "Memory report", si: bool = False) -> str:
        """A page that needs no network, with a zoomable chart and a searchable table.

        Args:
            title: The page's heading.
            si: Write kB and MB, and not KiB and MiB.

        Example:
            >>> import memdig, numpy as np
            >>> report = memdig.dig({"weights": np.zeros(1024)})
            >>> with open("memory.html", "w") as file:
            ...     print(report.to_html(title="Classifier"), file=file)
        """
        from .._render.html.document import report_page

        return report_page(self, title=str(title), si=si)

    def to_json(self) -> str:
        """The whole report, as `save` writes it.

        Example:
            >>> import json, memdig
            >>> json.loads(memdig.dig([]).to_json())["format"]
            'memdig-report'
        """
        from .._saved.writer import report_json

        return report_json(self)

    def save(self, path: FilePath) -> None:
        """Write the report as JSON, for `memdig.load`. If that fails, an old file stays whole.

        Args:
            path: The file to write or replace. A name that promises another format, such as
                "r.html", still gets JSON, and a warning.

        Example:
            >>> import memdig, numpy as np
            >>> report = memdig.dig({"weights": np.zeros(1024)})
            >>> report.save("before.json")
        """
        write_text(path, self.to_json())
        suffix = os.path.splitext(file_name(path))[1].lower()
        if method := _METHOD_BY_SUFFIX.get(suffix):
            warnings.warn(
                f"save() wrote JSON, although the name ends in {suffix}; for that format, "
                f"write the text of report.{method}() to the file",
                stacklevel=2,
            )

    def _repr_html_(self) -> str:
        from .._render.html.notebook import notebook_html

        return notebook_html(self)


def is_report(value: object) -> TypeGuard[Report]:
    """Unlike isinstance, this does not wake a lazy proxy."""
    return issubclass(type(value), Report)


def _check_count(name: str, value: int | None) -> None:
    if value is not None and (not isinstance(value, int) or value < 0):
        raise InputError(f"{name} must be a whole number from 0 up, or None, not {value!r}")


NOTHING = Report(
    total_bytes=0,
    array_bytes=0,
    logical_bytes=0,
    by_kind=FrozenDict(),
    by_type=FrozenDict(),
    arrays=(),
    findings=(),
    root=Node(path="", type="", retained_bytes=0),
)
