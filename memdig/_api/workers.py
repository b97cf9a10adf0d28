"""Findings about memory that each of a process's workers has again."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median_low

from .._model.footprints import Footprint
from .._model.records import Finding, ranked_findings
from .._model.steps import folded_path
from .._model.units import format_size
from .._runtime.linux import processes
from .remote import RemoteSnapshot, found_in

# In each worker.
_SMALLEST = 4 * 1024 * 1024
# Of a holder's pages. Some are copied only because a worker put objects of its own in their gaps.
_SMALLEST_SHARE = 0.1
_ALIKE = 0.1
_MOST_FINDINGS = 5


def copy_on_write(parent: RemoteSnapshot, workers: Iterable[int]) -> list[Finding]:
    """The parent's holders whose pages these processes have copied. It only reads from them."""
    workers, findings = list(workers), []
    for path, footprints in _alike_together(parent.pages).items():
        whole = sum(footprint.size for footprint in footprints)
        if whole < _SMALLEST:
            continue
        sizes = [sum(_copied_bytes(pid, each) for each in footprints) for pid in workers]
        if sizes := [size for size in sizes if size >= max(_SMALLEST, _SMALLEST_SHARE * whole)]:
            message = (
                f"{_who_copied(sizes)} of these {format_size(whole)} of Python objects, since "
                "reading an object writes its reference count, and so copies its page. Keep the "
                "data in a numpy array or an Arrow table, which forked workers go on sharing."
            )
            findings.append(
                Finding(code="copy-on-write", path=path, message=message, saving_bytes=sum(sizes))
            )
    return list(ranked_findings(findings)[:_MOST_FINDINGS])


def _copied_bytes(pid: int, footprint: Footprint) -> int:
    """A worker may have objects of its own where the parent has since put the holder's."""
    are_private = processes.are_pages_private(pid, footprint.addresses)
    if not are_private or not any(are_private) or not (are_same := found_in(pid, footprint)):
        return 0
    copied = sum(private and same for private, same in zip(are_private, are_same, strict=True))
    return footprint.size * copied // len(are_same)


def _who_copied(sizes: list[int]) -> str:
    low, high = format_size(min(sizes)), format_size(max(sizes))
    if len(sizes) == 1:
        return f"A worker has copied about {high}"
    amount = high if min(sizes) >= (1 - _ALIKE) * max(sizes) else f"{low} to {high}"
    return f"{len(sizes)} workers have each copied about {amount}"


def worker_copies(workers: Sequence[RemoteSnapshot]) -> list[Finding]:
    """What several workers have loaded alike. Give the last snapshot of each."""
    by_path: dict[str, list[int]] = defaultdict(list)
    for worker in workers:
        assert worker.report.process
        resident = worker.report.process.parts.get("objects", 0)  # zeros take no memory till used
        for path, footprints in _alike_together(worker.loaded).items():
            by_path[path].append(min(sum(each.size for each in footprints), resident))
    findings = []
    for path, sizes in by_path.items():
        usual = median_low(sizes)
        count = sum(abs(size - usual) <= _ALIKE * usual for size in sizes)
        if usual >= 2 * _SMALLEST and count >= max(2, len(workers) / 2):
            message = (
                f"Each of {count} workers has loaded this for itself, about {format_size(usual)}. "
                "If it is the same in all of them, load it once before they are forked "
                "(gunicorn --preload), or share it: with np.load(mmap_mode='r'), "
                "multiprocessing.shared_memory or a tensor's share_memory_()."
            )
            saving = (count - 1) * usual
            findings.append(
                Finding(code="worker-copies", path=path, message=message, saving_bytes=saving)
            )
    return list(ranked_findings(findings)[:_MOST_FINDINGS])


def _alike_together(footprints: Iterable[Footprint]) -> dict[str, list[Footprint]]:
    by_fold: dict[str, list[Footprint]] = defaultdict(list)
    for footprint in footprints:
        by_fold[folded_path(footprint.path)].append(footprint)
    return {path if alike[1:] else alike[0].path: alike for path, alike in by_fold.items()}
