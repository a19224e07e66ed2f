"""Judge a small project against small versions of a package `up`, in the test's own process.

A tree is one text, in which `# file: PATH` starts a file. A line of the project that must get a finding ends with
`# error: RULE` or `# warning: RULE`, and no other line may get one.
"""

import re
import textwrap

from packaging.version import Version

from cardlane.checks.context import CheckContext
from cardlane.config import Project
from cardlane.upgrade.analysis import judge_upgrade, judge_versions
from cardlane.upgrade.source import Source


def write_tree(folder, text, first_file):
    """Write a tree, with an `__init__.py` at the top of its first file's package. Return its files."""
    parts = re.split(r"^# file: (.+)\n", textwrap.dedent(text).lstrip("\n"), flags=re.MULTILINE)
    files = {first_file.partition("/")[0] + "/__init__.py": "", first_file: parts[0]}
    files.update(zip(parts[1::2], parts[2::2], strict=True))
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content)
    return files


class Upgrade:
    """The versions 1.0 and 2.0 of `up`, and a project. `both` is code that the two versions share."""

    def __init__(self, folder, *, project, old="", new="", both=""):
        self.sources = []
        for label, text in (("1.0", old), ("2.0", new)):
            write_tree(folder / label, textwrap.dedent(both) + textwrap.dedent(text), "up/core.py")
            self.sources.append(Source("up", label, Version(label), folder / label, ("up",)))
        self.root = folder / "project"
        self.files = write_tree(self.root, project, "plugin/main.py")

    def context(self):
        return CheckContext(Project(self.root), ["."])

    def analyze(self, **options):
        return judge_upgrade(self.context(), *self.sources, **options)

    def check(self):
        """Compare the findings of the upgrade with the marks, and return their messages."""
        return self._compare(self.analyze())

    def check_versions(self, *labels):
        """Compare the findings for some supported versions with the marks, and return their messages."""
        sources = [source for source in self.sources if source.label in labels]
        return self._compare(judge_versions(self.context(), sources))

    def _compare(self, analysis):
        marks = set()
        for path, content in self.files.items():
            for number, line in enumerate(content.splitlines(), 1):
                marks.update((path, number, *mark) for mark in re.findall(r"# (error|warning): ([\w-]+)", line))
        found = {(it.path, it.line, it.severity, it.rule) for it in analysis.findings}
        findings = sorted(analysis.findings, key=lambda it: (it.path, it.line, it.message))
        assert found == marks, f"unexpected: {found - marks}; missed: {marks - found}; all: {findings}"
        assert analysis.uses > 0
        return [finding.message for finding in findings]
