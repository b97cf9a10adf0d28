"""What a failed budget shows beside its verdicts."""

from .._model.diff_records import Comparison
from .._model.records import Measurement
from .._render.text import changes, table
from .._render.views.change_rows import folded_changes

_SHOWN_ROWS = 10


def renewal(diff: Comparison, to_renew: str) -> str:
    """When and how to accept a growth."""
    if diff.before.complete:
        cause = "A newer memdig can also count memory that an older one missed."
    else:
        cause = "The baseline left out memory, which a newer memdig or another system may count."
    return f"{cause} If this growth is meant, or comes from such an upgrade, {to_renew}."


def contributors(report: Measurement) -> str:
    """The largest parts and the findings, for a failure message."""
    return table.table(report, top=_SHOWN_ROWS, si=False, path_width=None, fold=True)


def largest_changes(diff: Comparison) -> str:
    """The changes and the findings, for a failure message."""
    text = changes.table(diff, folded_changes(diff), top=_SHOWN_ROWS, si=False, path_width=None)
    advice = [finding for finding in diff.after.findings if finding.saving_bytes]
    return "\n".join([text, *table.finding_lines(advice, top=3, si=False)])
