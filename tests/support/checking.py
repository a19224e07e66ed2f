"""Run the checks in this process, on samples whose faulty lines end in `# <-` and a part of the message."""

import re

from cardlane.checks import check
from cardlane.config import load_project

WORKFLOW = ".github/workflows/ci.yml"
_MARK = re.compile(r"# <-(.*)")


def checked(repo, files=(), paths=(".",)):
    for name, text in dict(files).items():
        file = repo.write(name, "" if isinstance(text, bytes) else text)
        if isinstance(text, bytes):
            file.write_bytes(text)
    return check(load_project(repo.root), paths)


def found(repo, rule, files=(), paths=(".",)):
    return [it for it in checked(repo, files, paths).new if it.rule == rule]


def subjects(repo, rule, files=(), paths=(".",)):
    return sorted(it.message.split("`")[1] for it in found(repo, rule, files, paths))


def assert_marked(repo, rule, files):
    """The rule reports the marked lines and no others, and every file could be read."""
    __tracebackhide__ = True
    reported = {}
    for it in checked(repo, files).new:
        if it.rule in (rule, "unusable-file"):
            reported[it.path, it.line] = reported.get((it.path, it.line), "") + it.message
    marked = {
        (name, number): mark[1].strip()
        for name in files
        for number, line in enumerate(repo.read(name).split("\n"), 1)
        if (mark := _MARK.search(line))
    }
    wrong = [
        f"{name}:{number}: {repo.read(name).splitlines()[number - 1].strip()}: {reported.get((name, number))}"
        for name, number in sorted({*marked, *reported})
        if (name, number) not in marked.keys() & reported.keys() or marked[name, number] not in reported[name, number]
    ]
    assert not wrong, "\n".join(wrong)


def workflow(*scripts):
    """One job, with a step for each script."""
    steps = "".join("      - run: |\n" + "".join(f"          {it}\n" for it in text.split("\n")) for text in scripts)
    return f"on: pull_request\njobs:\n  test:\n    steps:\n      - uses: actions/checkout@v5\n{steps}"
