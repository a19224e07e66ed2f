"""`python launch.py MODULE ARGUMENT...` is `python -m MODULE` on this copy of cardlane, installed or not.

It needs no `PYTHONPATH`, which every child would inherit.
"""

import os
import sys

if __name__ == "__main__":
    package_folder = os.path.dirname(os.path.realpath(__file__))
    import_folder = os.path.dirname(package_folder)
    # Python puts a script's folder on the path, where cardlane's modules would hide others of the same name.
    sys.path[:] = [entry for entry in sys.path if entry != package_folder]
    if import_folder not in sys.path:
        sys.path.insert(0, import_folder)

    import runpy

    module = sys.argv.pop(1)
    runpy.run_module(module, run_name="__main__")
