"""`memdig show`: one report, in any format."""

import argparse
from types import FunctionType
from typing import TYPE_CHECKING

from .._base.errors import InputError
from .outputs import (
    add_output_flags,
    check_destination,
    chosen_format,
    chosen_top,
    deliver,
    drawing_for,
)
from .streams import note
from .targets import TARGETS_HELP, add_target_flags, opened, report_of

if TYPE_CHECKING:
    from .._api.report import Report

_EXAMPLES = """\
examples:
  memdig show train.py:model --format tree
  memdig show 'mypackage.models:build()' -o report.html
  memdig show checkpoint.pt --format tree
  memdig show model.joblib --trust --compare
  memdig show data.h5 --analyze --attrs --exclude '/raw/*'
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"{_EXAMPLES}\n{TARGETS_HELP}"
    parser.add_argument("target", metavar="TARGET", help="what to measure; see below")
    add_output_flags(parser)
    for flags, meaning in (
        (["--compare"], "add the sizes that pickle, getsizeof and pympler give for an object"),
        (["-s", "--analyze"], "read the data, for statistics and ways to save memory"),
        (["--sample"], "count the values of stored 1-D arrays that have few distinct ones"),
        (["-k", "--attrs"], "show the attributes of stored arrays and groups"),
    ):
        parser.add_argument(*flags, action="store_true", help=meaning)
    add_target_flags(parser)


def run(options: argparse.Namespace) -> int:
    from .._budgets.verdicts import inexactness

    check_destination(options, [options.target])
    if options.compare and chosen_format(options) not in ("table", "tree", "markdown"):
        raise InputError("--compare works with the formats table, tree and markdown")
    with opened(options.target, options) as subject:
        report = report_of(subject, options)
        if report is not subject and (options.sample or options.attrs):
            note("--sample and --attrs are for stored arrays, and add nothing for an object")
        if type(subject) is FunctionType:
            note(f"this is a function; to measure what it returns, write '{options.target}()'")
        if options.compare and report is subject:
            raise InputError(f"--compare needs a live object, and {options.target} is not one")
        with drawing_for(options):
            text = render(report, options, title=options.target)
        if options.compare:
            text += _comparison(subject, options)
    deliver(text, options, inexactness(report, "report"))
    return 0


def render(report: "Report", options: argparse.Namespace, *, title: str) -> str:
    details = options.attrs or options.sample or options.analyze
    top = chosen_top(options, wants_all=details)
    match chosen_format(options):
        case "tree" if options.top == "all" or options.attrs:
            return report.tree(depth=None, cutoff=0, top=top, si=options.si)
        case "tree" if options.top is not None:
            # More lines than usual are only there if smaller parts than usual may have one.
            return report.tree(top=top, cutoff=0.08 / max(int(options.top), 8), si=options.si)
        case "tree":
            return report.tree(si=options.si)
        case "markdown":
            return report.to_markdown(top=top, si=options.si)
        case "csv":
            return report.to_csv()
        case "json":
            return report.to_json()
        case "html":
            return report.to_html(title=title, si=options.si)
    return report.table(top=top, si=options.si, fold=top is not None and options.format is None)


def _comparison(subject: object, options: argparse.Namespace) -> str:
    from .._api.compare import compare_sizes

    table = str(compare_sizes(subject))
    if chosen_format(options) == "markdown":  # indented, it is a code block whatever it holds
        return "\nSize comparison:\n\n" + "".join(f"    {line}\n" for line in table.splitlines())
    return f"\n\n{table}"
