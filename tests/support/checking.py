"""Run the static checks in this process, on samples whose faulty lines end in `# <-` and a part of the message."""

import re

from cardlane.checks import check
from cardlane.config import load_project

WORKFLOW = ".github/workflows/ci.yml"
_MARK = re.compile(r"# <-(.*)")


def checked(repo, files=(), paths=(".",)):
    """Write the files, and return the outcome of a check. A text is dedented, and bytes are written as they are."""
    for name, content in dict(files).items():
        if isinstance(content, bytes):
            repo.write(name, "").write_bytes(content)
        else:
            repo.write(name, content)
    return check(load_project(repo.root), paths)


def found(repo, rule, files=(), paths=(".",)):
    """Write the files, and return the new findings of one rule."""
    return [finding for finding in checked(repo, files, paths).new if finding.rule == rule]


def subjects(repo, rule, files=(), paths=(".",)):
    """Write the files, and return the sorted subjects of the new findings of one rule."""
    return sorted(finding.message.split("`")[1] for finding in found(repo, rule, files, paths))


def assert_marked(repo, rule, files):
    """Assert that the rule reports the marked lines and no others, and that every file could be read."""
    __tracebackhide__ = True
    messages = {}
    for finding in checked(repo, files).new:
        if finding.rule in (rule, "unusable-file"):
            location = (finding.path, finding.line)
            messages[location] = messages.get(location, "") + finding.message
    fragments = _read_marks(repo, files)

    mistakes = []
    for location in sorted({*fragments, *messages}):
        if location in fragments and location in messages and fragments[location] in messages[location]:
            continue
        name, number = location
        line = repo.read(name).splitlines()[number - 1].strip()
        mistakes.append(f"{name}:{number}: {line}: {messages.get(location)}")
    assert not mistakes, "\n".join(mistakes)


def workflow(*scripts):
    """Return a workflow with one job, which has a step for each script."""
    lines = [
        "on: pull_request",
        "jobs:",
        "  test:",
        "    steps:",
        "      - uses: actions/checkout@v5",
    ]
    for script in scripts:
        lines.append("      - run: |")
        lines += [f"          {line}" for line in script.split("\n")]
    return "\n".join(lines) + "\n"


def _read_marks(repo, names):
    """Return the text after each `# <-`, by file and line."""
    fragments = {}
    for name in names:
        for number, line in enumerate(repo.read(name).split("\n"), 1):
            mark = _MARK.search(line)
            if mark:
                fragments[name, number] = mark[1].strip()
    return fragments
