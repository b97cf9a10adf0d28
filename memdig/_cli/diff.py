"""`memdig diff`: two targets side by side."""

import argparse
from typing import TYPE_CHECKING

from .outputs import (
    add_output_flags,
    check_destination,
    chosen_format,
    chosen_top,
    deliver,
    drawing_for,
)
from .targets import TARGETS_HELP, add_target_flags, measured

if TYPE_CHECKING:
    from .._api.diffs import Diff

_EXAMPLES = """\
examples:
  memdig diff before.json after.json
  memdig diff before.json 'train.py:build()' --format markdown >> "$GITHUB_STEP_SUMMARY"
  memdig diff --all ngpu:a.npy ngpu:b.npy
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"{_EXAMPLES}\n{TARGETS_HELP}"
    parser.add_argument("before", metavar="BEFORE", help="a target; see below")
    parser.add_argument("after", metavar="AFTER", help="a target to compare with it")
    add_output_flags(parser)
    parser.add_argument("--all", action="store_true", help="list unchanged rows too")
    add_target_flags(parser)


def run(options: argparse.Namespace) -> int:
    from .._api.diffs import diff
    from .._budgets.verdicts import inexactness

    check_destination(options, [options.before, options.after])
    before, after = measured(options.before, options), measured(options.after, options)
    doubts = inexactness(before, "report before") + inexactness(after, "report after")
    with drawing_for(options):
        text = _render(diff(before, after), options)
    deliver(text, options, doubts)
    return 0


def _render(change: "Diff", options: argparse.Namespace) -> str:
    top, si, unchanged = chosen_top(options, wants_all=options.all), options.si, options.all
    match chosen_format(options):
        case "tree":
            if options.top == "all" or options.all:
                return change.tree(top=top, si=si, unchanged=unchanged, depth=None)
            return change.tree(top=top, si=si)
        case "markdown":
            return change.to_markdown(top=top, si=si, unchanged=unchanged)
        case "csv":
            return change.to_csv(unchanged=unchanged)
        case "json":
            return change.to_json(unchanged=unchanged)
        case "html":
            title = f"{options.before} → {options.after}"
            return change.to_html(title=title, si=si, unchanged=unchanged)
    fold = top is not None and options.format is None
    return change.table(top=top, si=si, unchanged=unchanged, fold=fold)
