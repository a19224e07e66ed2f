"""Read what a job's processes say they used in place of the real thing. `virtual/substitutions.py` writes it."""

import json
from pathlib import Path

from cardlane.agent.sitecustomize import SUBSTITUTIONS_FILE


def read_substitutions(job_folder: Path) -> list[tuple[str, str]]:
    """Return each kind and name once, in order. Many processes write the same ones."""
    found = set()
    file = job_folder / SUBSTITUTIONS_FILE
    if not file.is_file():
        return []
    with open(file, "rb") as lines:
        for line in lines:
            try:
                noted = json.loads(line)
                found.add((str(noted["kind"]), str(noted["name"])))
            except (ValueError, KeyError, TypeError):
                # A process that is killed while it writes leaves a torn line.
                continue
    return sorted(found)
