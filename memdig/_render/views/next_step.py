"""What to try next, for a report that has no advice of its own."""

from ..._model.records import Measurement

_WORTH_ANALYSING = 1 << 20
_SAMPLED = 200
_OF_BASELINES = ("baseline", "summary")
_NUMBERS = ("float", "bfloat", "int", "uint")


def next_step_lines(report: Measurement) -> list[str]:
    """A report does not record whether its values were read, but its largest arrays show it."""
    if report.array_bytes < _WORTH_ANALYSING or any(f.saving_bytes for f in report.findings):
        return []
    if any(finding.code in _OF_BASELINES for finding in report.findings):  # they keep no statistics
        return []
    readable = [
        array
        for array in report.arrays[:_SAMPLED]
        if array.kind != "device" and (array.dtype or "").startswith(_NUMBERS)
    ]
    if not readable or any(array.stats for array in readable):
        return []
    return ["To look for savings in the arrays' values, pass analyze=True."]
