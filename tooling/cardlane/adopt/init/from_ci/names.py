"""Name the lanes and the variants that come from CI."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from cardlane.adopt.init.folder_names import read_path_hints
from cardlane.adopt.init.from_ci.grouping import Group, Setting
from cardlane.adopt.init.lanes import make_short_name
from cardlane.node_id import NodeId

LONGEST_PART = 40
MOST_SETTINGS_IN_A_NAME = 3
SCHEDULED_PREFIX = "nightly"

_PLAIN_NAME = re.compile(r"|tests?|testing|python|src|scripts?|run|all|main|e2e")


def name_lanes(groups: Sequence[Group], taken: Collection[str]) -> list[str]:
    """Name each lane after its files. The chip, the cards and the CI job are added only to tell lanes apart."""
    names = [_name_after_files(group) for group in groups]
    additions: tuple[Callable[[Group], str], ...] = (_name_chip, _name_size, _name_program, _name_job)
    for describe in additions:
        descriptions = [describe(group) for group in groups]
        distinct = Counter(name for name, _ in set(zip(names, descriptions, strict=True)))
        for index, description in enumerate(descriptions):
            if distinct[names[index]] > 1 and description and description not in names[index].split("-"):
                names[index] += f"-{description}"
    return _number_repeats([name[:60] for name in names], taken)


def name_variants(settings: Sequence[Setting]) -> list[str]:
    """Name each variant after its arguments, or else after the variables that set it apart most."""
    counts = Counter(pair for setting in settings for pair in setting.env)
    args_counts = Counter(setting.args for setting in settings)
    option_counts = Counter(option for setting in settings for option in set(_join_options(setting.args)))
    names = []
    for setting in settings:
        words = [option for option in _join_options(setting.args) if option_counts[option] < len(settings)]
        if args_counts[setting.args] > 1:
            rarest = sorted(setting.env, key=counts.__getitem__)[:MOST_SETTINGS_IN_A_NAME]
            words += [f"{name}-{value}" for name, value in rarest if counts[name, value] == counts[rarest[0]]]
        names.append(_slugify(" ".join(words), 2 * LONGEST_PART) or "default")
    return _number_repeats(names, ())


def _join_options(args: Sequence[str]) -> list[str]:
    """Join each option with the values after it."""
    return re.split(r" (?=-)", " ".join(args))


def _name_after_files(group: Group) -> str:
    run = group.first
    paths = [NodeId.parse(path).path for each in group.runs for path in each.paths]
    if paths:
        common = posixpath.commonpath(paths)
    else:
        common = run.command[-1].replace(".", "-")
    name = _shorten(posixpath.basename(common))
    if _PLAIN_NAME.fullmatch(name) and common in group.files:
        name = _shorten(posixpath.basename(posixpath.dirname(common)))

    hints = read_path_hints(f"{common}/test.py")
    if _PLAIN_NAME.fullmatch(name) or (hints and hints.entry == common):
        name = _name_size(group)
    if run.is_scheduled and SCHEDULED_PREFIX not in name:
        return f"{SCHEDULED_PREFIX}-{name}"
    return name


def _shorten(file_name: str) -> str:
    stem = re.sub(r"\.(py|sh)$", "", file_name)
    return _slugify(re.sub(r"^(test|run)[-_]|_test$", "", stem), LONGEST_PART)


def _name_chip(group: Group) -> str:
    return group.first.host.chip or ""


def _name_size(group: Group) -> str:
    if group.first.has_auto_cards:
        return "auto"
    return make_short_name("", max(run.size for run in group.runs))


def _name_program(group: Group) -> str:
    command = group.first.command
    if not command or "pytest" in command:
        return "pytest"
    return ""


def _name_job(group: Group) -> str:
    return _slugify(group.first.job_name, LONGEST_PART // 2)


def _slugify(text: str, longest: int) -> str:
    """Join the words of a text with dashes, as many as fit."""
    slug = "-".join(re.findall(r"[a-z0-9][a-z0-9.]*", text.lower()))
    if len(slug) <= longest:
        return slug
    return slug[: longest + 1].rpartition("-")[0] or slug[:longest]


def _number_repeats(names: Sequence[str], taken: Collection[str]) -> list[str]:
    used = set(taken)
    numbered = []
    for name in names:
        candidate = name
        number = 1
        while candidate in used:
            number += 1
            candidate = f"{name}-{number}"
        used.add(candidate)
        numbered.append(candidate)
    return numbered
