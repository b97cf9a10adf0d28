"""`memdig shrink`: rewrite an HDF5 file smaller."""

import argparse

from .isolation import isolated
from .streams import emit

_EPILOG = """\
examples:
  memdig shrink data.h5 --dest small.h5
  memdig shrink data.h5 --dest small.h5 --convert float32 --exclude /time

Nothing is lost without --convert, and SOURCE is never changed.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    parser.add_argument("source", metavar="SOURCE", help="an HDF5, netCDF-4 or MATLAB 7.3 file")
    parser.add_argument("--dest", metavar="FILE", required=True, help="the new file")
    parser.add_argument(
        "--convert",
        choices=("float16", "float32"),
        help="narrow wider float datasets, which loses digits",
    )
    parser.add_argument(
        "--exclude",
        metavar="PATH",
        action="append",
        default=[],
        help="copy what matches this pattern as it is, neither converted nor compressed; repeats",
    )
    parser.add_argument(
        "--level", metavar="N", type=int, default=4, help="gzip's level, 0 to 9 (default: 4)"
    )
    parser.add_argument("--force", action="store_true", help="replace an existing --dest")
    parser.add_argument("--si", action="store_true", help="show kB and MB, not KiB and MiB")


def run(options: argparse.Namespace) -> int:
    emit(isolated(lambda: _shrink(options), f"shrink {options.source!r}"))
    return 0


def _shrink(options: argparse.Namespace) -> str:
    from .._shrink import shrink

    result = shrink(
        options.source,
        options.dest,
        convert=options.convert,
        exclude=options.exclude,
        level=options.level,
        overwrite=options.force,
    )
    return result.table(si=options.si)
