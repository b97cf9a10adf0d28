"""Aligned columns of text."""

from collections.abc import Sequence

from .terminal import for_terminal


def grid(headers: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> str:
    """Lay out cells that are already printable. `align` has an "l" or an "r" for each column."""
    from tabulate import tabulate  # slow to import, so only on first use

    return tabulate(
        [list(map(for_terminal, row)) for row in rows],  # first, as it may change their widths
        headers,
        tablefmt="simple" if headers else "plain",
        colalign=["right" if side == "r" else "left" for side in align] if rows else None,
        disable_numparse=True,
    )
