"""Judge a project's uses of an upstream package. Nothing is imported or run.

Each version is judged alone, and then the verdicts are compared. What we misread fails with both versions, so it drops
out. The parts, in the order of the work:

    model/             what each name stands for, with one version installed
    uses/              the project's imports, attributes, calls, patches and subclasses that reach upstream
    rules/             a verdict for each use
    comparison.py      the findings, from the verdicts of all versions
    changed_bodies.py  the replaced functions whose code has changed
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from cardlane.checks.context import CheckContext
from cardlane.findings import Finding
from cardlane.upgrade.analysis.changed_bodies import ChangedBody, compare_bodies
from cardlane.upgrade.analysis.comparison import Judgement, count_old_errors, find_all_faults, find_new_faults
from cardlane.upgrade.analysis.model.trees import Parser, Place, Tree, make_shared_parser, read_upstream
from cardlane.upgrade.analysis.model.world import World
from cardlane.upgrade.analysis.rules import apply_rules
from cardlane.upgrade.analysis.rules.case import Case
from cardlane.upgrade.analysis.rules.names import withdraw_doubtful_move
from cardlane.upgrade.analysis.rules.verdict import Key, Verdict
from cardlane.upgrade.analysis.uses import collect_uses, collect_uses_near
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
    project = _read_project(context)
    new_case = project.examine(new)
    after = _judge(new_case)
    if list_changed_bodies:
        old_case = project.examine(old)
    else:
        # The old version matters only where the new one has a fault.
        failing = {key: verdict for key, verdict in after.verdicts.items() if verdict.faults}
        old_case = project.examine_again(old, failing, new_case)
    before = _judge(old_case)
    for verdict in after.verdicts.values():
        withdraw_doubtful_move(verdict, old_case.world.upstream)

    analysis = _summarize([old_case, new_case], [after], find_new_faults(before, after))
    analysis.old_errors = count_old_errors(before, after)
    if list_changed_bodies:
        analysis.changed_bodies = list(compare_bodies(old_case, new_case))
    return analysis


def judge_versions(context: CheckContext, sources: Sequence[Source]) -> Analysis:
    """Find what fails with any of these versions."""
    project = _read_project(context)
    cases = [project.examine(source) for source in sources]
    judgements = [_judge(case) for case in cases]
    return _summarize(cases, judgements, find_all_faults(judgements))


@dataclass(frozen=True)
class _Project:
    """The project's files. They are parsed once for all versions."""

    tree: Tree
    test_files: set[str]
    parse_upstream: Parser

    def examine(self, source: Source) -> Case:
        world = World(self.tree, read_upstream(source, self.parse_upstream, has_index=True), source)
        return Case(world, collect_uses(world, self.test_files))

    def examine_again(self, source: Source, questions: Mapping[Key, Verdict], other: Case) -> Case:
        """Look only at some of the uses that were found with another version."""
        world = World(self.tree, read_upstream(source, self.parse_upstream, has_index=False), source)
        places = {Place(key.path, key.line) for key in questions}
        places |= other.uses.list_patches_and_guards({key.name for key in questions})
        return Case(world, collect_uses_near(world, places, other.uses), questions)


def _read_project(context: CheckContext) -> _Project:
    paths = [path for path in context.chosen_files if path.endswith(".py")]
    tree = Tree(context.project_files, context.modules, paths, is_upstream=False, has_index=False)
    return _Project(tree, set(filter(context.layout.serves_tests, paths)), make_shared_parser())


def _judge(case: Case) -> Judgement:
    return Judgement(case.world.source.label, {verdict.key: verdict for verdict in apply_rules(case)})


def _summarize(cases: Sequence[Case], whole: Sequence[Judgement], findings: Iterable[Finding]) -> Analysis:
    cautions = []
    for case in cases:
        for path, finding in case.world.upstream.files.unusable.items():
            cause = finding.message.rpartition(". ")[0]
            cautions.append(f"Uses of {path} in {case.world.source.label} aren't judged: {cause}.")
    uses = max(len(judgement.verdicts) for judgement in whole)
    return Analysis(list(dict.fromkeys(findings)), uses=uses, cautions=cautions)
