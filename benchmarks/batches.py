"""`batch plan`, `apply` and `verify` on vllm-ascend's history: `python benchmarks/batches.py CLONE`."""

import io
import json
import random
import re
import sys
import time
import tokenize
from pathlib import Path

from cardlane.config import load_project
from cardlane.quality.ruff.client import find_ruff
from clones import CARDLANE, Copy, copy_of

PLANTED_EDITS = 40
OTHER_OPERATOR = {"==": "!=", "!=": "==", "+": "-", "-": "+", "<": "<=", ">": ">="}


def torch_npu_imports(copy: Copy) -> str:
    return copy.run("git", "grep", "--count", "-E", r"^\s*import torch_npu", "--", "tests/e2e")


def two_card_batch(copy: Copy) -> None:
    copy.start_at("43df2cb2fc^")
    before = torch_npu_imports(copy)
    copy.run(*CARDLANE, "batch", "apply", "tests/e2e/conftest.py", "tests/e2e/multicard/2-cards")
    verdict = copy.run(*CARDLANE, "batch", "verify", "43df2cb2fc^..HEAD").strip()
    kept = torch_npu_imports(copy) == before
    copy.attempt(find_ruff(load_project(copy.folder)), "check", "--fix")
    print(f"two-card batch: every `import torch_npu` kept: {kept}; {verdict}")
    print(f"  and kept by a plain `ruff check --fix` afterwards: {torch_npu_imports(copy) == before}")


def reverted_batch(copy: Copy) -> None:
    findings = json.loads(copy.attempt(*CARDLANE, "batch", "verify", "4fb3d5e1b2", "--format=json").stdout)
    print("4fb3d5e1b2: verify names", ", ".join(sorted({Path(finding["path"]).name for finding in findings})))


def whole_backlog(copy: Copy) -> list[str]:
    copy.start_at("747484cb64")
    ruff, began = find_ruff(load_project(copy.folder)), time.monotonic()
    for command in (["check", "--fix"], ["format"]):
        copy.attempt(ruff, *command, "--no-cache", "--config=exclude=[]", "tests")
    plain = time.monotonic() - began
    copy.start_at("747484cb64")
    began = time.monotonic()
    batches = json.loads(copy.run(*CARDLANE, "batch", "plan", "--json"))["batches"]
    for batch in batches:
        copy.run(*CARDLANE, "batch", "apply", *batch["paths"])
    converting, began = time.monotonic() - began, time.monotonic()
    commits = copy.run("git", "rev-list", "747484cb64..HEAD").split()
    for commit in commits:
        copy.run(*CARDLANE, "batch", "verify", commit)
    left = load_project(copy.folder).pyproject["tool"]["ruff"]["exclude"]
    files = sum(len(batch["files"]) for batch in batches)
    print(f"747484cb64: {files} files in {len(batches)} batches; still excluded: {left}")
    print(f"  plan and apply {converting:.0f} s; one bare ruff pass {plain:.1f} s; ratio {converting / plain:.0f}")
    print(f"  all {len(commits)} commits verify, in {time.monotonic() - began:.0f} s")
    return commits


def with_one_token_changed(source: str, chance: random.Random) -> tuple[str, int] | None:
    """A name, a number, an operator or a string's text. Its line comes with it."""
    edits = []
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        text = token.string
        if token.type == tokenize.NUMBER and text.isdecimal():
            edits.append((token, str(int(text) + 1)))
        elif token.type == tokenize.OP and text in OTHER_OPERATOR:
            edits.append((token, OTHER_OPERATOR[text]))
        elif token.type == tokenize.NAME and "_" in text:
            edits.append((token, f"{text}x"))
        elif token.type == tokenize.STRING and re.fullmatch(r'"[^"\n]+"', text):
            edits.append((token, f'{text[:-1]}x"'))
    if not edits:
        return None
    token, text = chance.choice(edits)
    lines, (row, start) = source.split("\n"), token.start
    lines[row - 1] = lines[row - 1][:start] + text + lines[row - 1][token.end[1] :]
    return "\n".join(lines), row


def planted_edits(copy: Copy, commits: list[str]) -> None:
    chance, verdicts = random.Random(0), list[tuple[bool, bool]]()
    while len(verdicts) < PLANTED_EDITS:
        copy.start_at(chance.choice(commits))
        files = copy.run("git", "diff", "--name-only", "HEAD^", "--", "*.py").split()
        if files and (
            edit := with_one_token_changed((copy.folder / (file := chance.choice(files))).read_text(), chance)
        ):
            (copy.folder / file).write_text(edit[0])
            copy.run("git", "commit", "--quiet", "--all", "--amend", "--no-edit")
            findings = json.loads(copy.attempt(*CARDLANE, "batch", "verify", "HEAD", "--format=json").stdout)
            lines = [finding["line"] for finding in findings if finding["path"] == file]
            verdicts.append((bool(lines), edit[1] in lines))
    found, on_line = map(sum, zip(*verdicts, strict=True))
    print(f"planted one-token edits: {found} of {PLANTED_EDITS} found, {on_line} on their exact line")


if __name__ == "__main__":
    with copy_of(sys.argv[1]) as scratch:
        two_card_batch(scratch)
        reverted_batch(scratch)
        planted_edits(scratch, whole_backlog(scratch))
