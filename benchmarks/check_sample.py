"""Draw findings of `check` at random, for a reader to judge: `python benchmarks/check_sample.py SEED PROJECT...`.

Each project is a checkout with a `[tool.cardlane]` table. Warnings count, and so do the findings in a baseline.
"""

import random
import sys
from collections import Counter
from pathlib import Path

from cardlane.checks import find
from cardlane.config import load_project

SAMPLE_SIZE = 60


def main(seed: str, *folders: str) -> None:
    findings = []
    for folder in map(Path, sorted(folders)):
        findings += [(folder.name, finding) for finding in find(load_project(folder.resolve()))]
    sample = random.Random(int(seed)).sample(findings, min(SAMPLE_SIZE, len(findings)))

    for project, finding in sorted(sample, key=lambda pair: (pair[0], pair[1].path, pair[1].line)):
        print(f"{project}/{finding.path}:{finding.line}: {finding.severity}: {finding.rule} {finding.message}")
    totals = Counter((project, finding.rule) for project, finding in findings)
    drawn = Counter((project, finding.rule) for project, finding in sample)
    for (project, rule), total in sorted(totals.items()):
        print(f"{project:20} {rule:16} {drawn[project, rule]:3} of {total}")
    print(f"{len(sample)} of {len(findings)} findings")


if __name__ == "__main__":
    main(*sys.argv[1:])
