"""The `earrow` command."""

import signal
import sys

from . import _native


def main() -> None:
    # Python's own handler would only note a Ctrl-C, for when the command is over.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["earrow", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
