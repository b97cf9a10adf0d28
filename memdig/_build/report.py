"""Makes the measurement that every source ends with."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from .._model.records import (
    NO_ROLES,
    ROLES,
    ArrayInfo,
    Finding,
    FrozenDict,
    Measurement,
    Node,
    largest_first,
    ranked_findings,
)
from .savings import worth_saying
from .tree import Branch, frozen


def build_report(
    root: Node,
    *,
    arrays: Sequence[ArrayInfo],
    logical_bytes: int,
    by_kind: Mapping[str, int],
    by_type: Mapping[str, int],
    findings: Iterable[Finding],
    savings: Iterable[Finding] = (),
    roles: Mapping[str, int] | None = None,
    parameter_count: int | None = None,
) -> Measurement:
    """`arrays` come largest first. Whatever is in none of the `roles` is "other"."""
    total, by_role = root.retained_bytes, NO_ROLES
    if roles is not None:
        sizes = [roles.get(role, 0) for role in ROLES[:-1]]
        by_role = FrozenDict(zip(ROLES, [*sizes, total - sum(sizes)], strict=True))
    return Measurement(
        total_bytes=total,
        array_bytes=root.array_bytes,
        logical_bytes=logical_bytes,
        by_kind=largest_first(by_kind),
        by_type=largest_first(by_type),
        arrays=arrays,
        findings=ranked_findings([*findings, *worth_saying(savings, total)]),
        root=root,
        by_role=by_role,
        parameter_count=parameter_count,
    )


def report_of_store(
    tree: Branch,
    branches: Iterable[Branch],
    kind: str,
    *,
    findings: Iterable[Finding],
    savings: Iterable[Finding] = (),
    skipped: Sequence[str] = (),
) -> Measurement:
    """For a source that has a branch for each part, and all its bytes of one `kind`.

    `tree` is their root, or a folded tree. The `skipped` paths were left out on request.
    """
    by_type: Counter[str] = Counter()
    roles: Counter[str] = Counter()
    rows, parameter_count = [], 0
    for branch in branches:
        by_type[branch.type] += branch.own + branch.held
        if (row := branch.row) is not None:
            rows.append(row)
            if branch.role:
                roles[branch.role] += branch.held
            if branch.role == "parameters" and row.shape is not None:
                parameter_count += math.prod(row.shape)
    return build_report(
        frozen(tree),
        arrays=tuple(sorted(rows, key=lambda row: (-row.held_bytes, -(row.nbytes or 0)))),
        logical_bytes=sum(row.nbytes or 0 for row in rows),
        by_kind={kind: tree.retained},
        by_type=by_type,
        findings=[*findings, *_exclusion(skipped)],
        savings=savings,
        roles=roles or None,
        parameter_count=parameter_count if roles else None,
    )


def unique_path(path: str, uses: Counter[str]) -> str:
    """A file can have one name twice, but a report's rows cannot. `uses` is kept up to date."""
    uses[path] += 1
    return path if uses[path] == 1 else unique_path(f"{path}<{uses[path]}>", uses)


def _exclusion(skipped: Sequence[str]) -> list[Finding]:
    if not skipped:
        return []
    others = len(skipped) - 1
    what = f"This path and {others:,} more have" if others else "This path has"
    message = f"{what} no row, but the total is still the whole file's."
    return [Finding(code="excluded", path=skipped[0], message=message)]
