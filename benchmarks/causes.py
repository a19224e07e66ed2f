"""Count the failure logs for which cardlane gives the expected cause.

    python benchmarks/causes.py FOLDER

FOLDER has the logs, and `labels.tsv` with a row for each: the file's name, the expected cause, and the reason.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

from cardlane.results.diagnosis import diagnose


def main(folder: Path) -> None:
    """Print each log that gets another cause, and then the counts for each expected cause."""
    total: Counter[str] = Counter()
    right: Counter[str] = Counter()
    with open(folder / "labels.tsv", encoding="utf-8", newline="") as labels:
        for name, expected, reason in csv.reader(labels, delimiter="\t"):
            found = diagnose((folder / name).read_text(encoding="utf-8"))
            total[expected] += 1
            if found.cause == expected:
                right[expected] += 1
            else:
                print(f"{name}: {found.cause} ({found.meaning}), but expected {expected} ({reason})")
    for cause in sorted(total):
        print(f"{cause}: {right[cause]} of {total[cause]}")
    print(f"all: {right.total()} of {total.total()}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
