"""`python -m tlc.tilelang script.py ARGS` runs a script for which `tilelang` is `tlc.tilelang`."""

import os
import runpy
import sys

from tlc.tilelang import install

USAGE = "usage: python -m tlc.tilelang (SCRIPT | -m MODULE) [ARGUMENT...]"


def main() -> None:
    is_module = sys.argv[1:2] == ["-m"]
    del sys.argv[: 1 + is_module]
    if not sys.argv or sys.argv[0] in ("-h", "--help"):
        print(USAGE, file=sys.stdout if sys.argv else sys.stderr)
        sys.exit(0 if sys.argv else 2)
    install()
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    elif os.path.exists(sys.argv[0]):
        # As for `python script.py`, imports are looked up beside the script, and not in the current folder.
        sys.path[: 0 if sys.flags.safe_path else 1] = [os.path.dirname(os.path.realpath(sys.argv[0]))]
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        sys.exit(f"error: cannot read '{sys.argv[0]}'\n{USAGE}")


if __name__ == "__main__":
    main()
