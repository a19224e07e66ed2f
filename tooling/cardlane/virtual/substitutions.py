"""Tell the runner what was used in place of the real thing, so that every report can name it."""

import functools
import json
import os


@functools.cache
def note(kind: str, name: str) -> None:
    """Record a substitution, once for each process. Outside a job there is nobody to tell."""
    folder = os.environ.get("CARDLANE_JOB")
    if not folder or not os.path.isdir(folder):
        return
    with open(os.path.join(folder, "substitutions"), "a", encoding="utf-8") as file:
        file.write(json.dumps({"kind": kind, "name": name}) + "\n")
