"""Judge a project's uses of an upstream package. Nothing is imported or run.

Each version is judged alone, and then the verdicts are compared. What we misread fails with both versions, so it drops
out. The parts, in the order of the work:

    model/             what each name stands for, with one version installed
    uses/              the project's imports, attributes, calls, patches and subclasses that reach upstream
    rules/             a verdict for each use
    comparison.py      the findings, from the verdicts of all versions
    changed_bodies.py  the replaced functions whose code has changed
"""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, field

from cardlane.checks.context import CheckContext
from cardlane.findings import Finding
from cardlane.upgrade.analysis.changed_bodies import Body, ChangedBody, compare_bodies, list_replaced_bodies
from cardlane.upgrade.analysis.comparison import Judgement, count_old_errors, find_all_faults, find_new_faults
from cardlane.upgrade.analysis.model.trees import Place, Tree
from cardlane.upgrade.analysis.model.world import World
from cardlane.upgrade.analysis.rules import apply_rules
from cardlane.upgrade.analysis.rules.case import Case
from cardlane.upgrade.analysis.uses import collect_uses
from cardlane.upgrade.source import Source

__all__ = ["Analysis", "ChangedBody", "judge_upgrade", "judge_versions"]


@dataclass
class Analysis:
    """What the analysis found. Nothing is silenced yet."""

    findings: list[Finding] = field(default_factory=list)
    changed_bodies: list[ChangedBody] = field(default_factory=list)
    # How many uses of the package were judged.
    uses: int = 0
    # How many errors the old version has too. They aren't among the findings of an upgrade.
    old_errors: int = 0
    # What couldn't be read in upstream's sources.
    cautions: list[str] = field(default_factory=list)


def judge_upgrade(context: CheckContext, old: Source, new: Source, *, list_changed_bodies: bool = False) -> Analysis:
    """Find what works with the old version and fails with the new one."""
    judge = _Judge(context, keeps_bodies=list_changed_bodies)
    before = judge.judge(old)
    after = judge.judge(new)
    analysis = judge.analysis
    analysis.findings = list(dict.fromkeys(find_new_faults(before, after)))
    analysis.old_errors = count_old_errors(before, after)
    if list_changed_bodies:
        old_bodies, new_bodies = judge.bodies
        analysis.changed_bodies = list(compare_bodies(old_bodies, new_bodies, old.label, new.label))
    return analysis


def judge_versions(context: CheckContext, sources: Sequence[Source]) -> Analysis:
    """Find what fails with any of these versions."""
    judge = _Judge(context, keeps_bodies=False)
    judgements = [judge.judge(source) for source in sources]
    judge.analysis.findings = list(dict.fromkeys(find_all_faults(judgements)))
    return judge.analysis


class _Judge:
    """Judges one version after another. The project's files are parsed once for all."""

    def __init__(self, context: CheckContext, *, keeps_bodies: bool) -> None:
        paths = [path for path in context.chosen_files if path.endswith(".py")]
        self._project = Tree(context.project_files, context.modules, paths, is_upstream=False)
        self._test_files = set(filter(context.layout.serves_tests, paths))
        self._keeps_bodies = keeps_bodies
        self.analysis = Analysis()
        self.bodies: list[dict[tuple[Place, str], Body]] = []

    def judge(self, source: Source) -> Judgement:
        world = World(self._project, source)
        case = Case(world, collect_uses(world, self._test_files))
        verdicts = {verdict.key: verdict for verdict in apply_rules(case)}
        if self._keeps_bodies:
            self.bodies.append(list_replaced_bodies(case))
        self.analysis.uses = max(self.analysis.uses, len(verdicts))
        for finding in world.upstream.files.unusable.values():
            self.analysis.cautions.append(
                f"Uses of {finding.path} in {source.label} aren't judged: {finding.message.rpartition('. ')[0]}."
            )
        return Judgement(source.label, verdicts)
