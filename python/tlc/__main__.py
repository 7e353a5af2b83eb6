"""Starts the `tlc` command that a wheel carries."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    package = Path(__file__).parent
    # A wheel holds the command inside the package. In a build tree, bin/ stands beside python/.
    installed, built = package / "bin" / "tlc", package.parents[1] / "bin" / "tlc"
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that.
    os.execv(installed if installed.exists() else built, ["tlc", *sys.argv[1:]])


if __name__ == "__main__":
    main()
