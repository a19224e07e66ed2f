"""A small process that restores the terminal's modes when the runner can't, as after SIGKILL.

Its input has the modes, and ends when the runner is done with the terminal or has died. Its output is the terminal.
"""

import contextlib
import pickle
import sys
import termios

if __name__ == "__main__":
    modes = pickle.loads(sys.stdin.buffer.read())
    # The terminal may be gone too.
    with contextlib.suppress(termios.error):
        termios.tcsetattr(sys.stdout, termios.TCSANOW, modes)
