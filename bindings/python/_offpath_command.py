"""A wheel's `offpath` command. It stands outside the package, so that it loads neither NumPy nor
MPI on its way to the real one."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "offpath", "prefix", "bin", "offpath")
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["offpath", *sys.argv[1:]])
