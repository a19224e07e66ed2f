"""`batch rebase` beside `git rebase`: `python benchmarks/rebases.py CLONE CASES.json`.

A case names a format `batch`, an earlier `change` and its `files`. Its branch undoes that change on the batch's
parent.
"""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from cardlane.batches.syntax_diff import parse_statements
from cardlane.config import load_project
from cardlane.quality.ruff.fixer import SafeFixer
from clones import CARDLANE, Copy, copy_of


def build_branch(copy: Copy, case: dict[str, Any]) -> str:
    copy.start_at(f"{case['batch']}^")
    # Through a file, because reading it as text would change CRLF endings.
    copy.run("git", "diff", "--output=.git/patch", case["change"], f"{case['change']}^", "--", *case["files"])
    copy.run("git", "apply", "--index", "--3way", ".git/patch")
    copy.run("git", "commit", "--quiet", "--message=work in flight")
    return copy.run("git", "rev-parse", "HEAD").strip()


def holds_both_sides(copy: Copy, case: dict[str, Any], branch: str) -> bool:
    """As syntax trees, after ruff: result = batch + (branch - base), counted by statement or else by node."""
    tidier = SafeFixer(load_project(copy.folder)).ignoring_excludes()
    for file in case["files"]:
        sources = [
            copy.attempt("git", "show", f"{commit}:{file}").stdout
            for commit in (f"{branch}^", branch, case["batch"], "HEAD")
        ]
        trees = [
            parse_statements(tidier.converted(file, tidier.formatted(file, source.encode()))) for source in sources
        ]
        by_statement = [Counter[object](it.tokens for it in tree) for tree in trees]
        # Where both sides changed one long statement, on different lines.
        by_node = [Counter[object](token for it in tree for token in it.tokens) for tree in trees]
        if not any(base + result == theirs + ours for base, theirs, ours, result in (by_statement, by_node)):
            return False
    return True


def main(clone: str, cases_file: str) -> None:
    cases, tally = json.loads(Path(cases_file).read_text()), Counter[str]()
    with copy_of(clone) as copy:
        for case in cases:
            branch = build_branch(copy, case)
            tally["git rebase stops"] += bool(copy.attempt("git", "rebase", case["batch"]).returncode)
            copy.start_at(branch)
            done = copy.attempt(*CARDLANE, "batch", "rebase", case["batch"])
            if done.returncode:
                verdict = "batch rebase stops" if done.returncode == 1 else f"fails: {done.stderr}"
            else:
                verdict = "holds both sides" if holds_both_sides(copy, case, branch) else "LOSES A CHANGE"
            tally[verdict] += 1
            print(case["batch"][:10], case["change"][:10], verdict)
    print(f"Of {len(cases)} cases:", "; ".join(f"{name}: {count}" for name, count in tally.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
