"""`python launch.py MODULE ARGUMENT...` is `python -m MODULE` on this copy of cardlane, installed or not.

It needs no `PYTHONPATH`, which every child would inherit.
"""

import os
import sys

if __name__ == "__main__":
    package = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != package]
    if os.path.dirname(package) not in sys.path:
        sys.path.insert(0, os.path.dirname(package))

    import runpy

    runpy.run_module(sys.argv.pop(1), run_name="__main__")
