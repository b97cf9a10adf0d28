"""`python -m memdig` is the `memdig` command."""

import sys

if __name__ == "__main__":
    # A program's own random.py must not stand in for the one that its supervisor imports.
    if sys.argv[1:2] == ["run"] and not sys.flags.safe_path:
        del sys.path[0]

    from ._cli import main

    sys.exit(main())
