"""Collect what jobs used in place of the real thing, such as tiny models and twins."""

from collections import defaultdict
from collections.abc import Iterable

from cardlane.results.job import JobResult


def group_substitutions(jobs: Iterable[JobResult]) -> dict[str, list[str]]:
    """Group the names by their kind. Kinds and names are sorted, and each name is there once."""
    substitutions = {substitution for job in jobs for substitution in job.substitutions}
    names_by_kind = defaultdict(list)
    for kind, name in sorted(substitutions):
        names_by_kind[kind].append(name)
    return dict(names_by_kind)
