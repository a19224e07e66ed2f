"""What stood in for the real thing in some jobs, in words. Every report takes its words from here."""

from collections import defaultdict
from collections.abc import Iterable

from cardlane.results.job import JobResult
from cardlane.text import counted

_NOUNS = {"tiny-model": "tiny model", "twin": "twin"}
_HEADINGS = {
    "tiny-model": "Tiny models with random weights stood in for",
    "twin": "Twins in plain torch stood in for the Triton kernels",
}


def names_by_kind(jobs: Iterable[JobResult]) -> dict[str, list[str]]:
    """Group the names by their kind, each name once and in order."""
    names = defaultdict(list)
    for kind, name in sorted({pair for job in jobs for pair in job.substitutions}):
        names[kind].append(name)
    return dict(names)


def count_substitutions(jobs: Iterable[JobResult]) -> str:
    """Count them for the last line, as in `2 tiny models, 1 twin`."""
    return ", ".join(counted(len(names), _NOUNS.get(kind, kind)) for kind, names in names_by_kind(jobs).items())


def name_substitutions(jobs: Iterable[JobResult]) -> list[str]:
    """Name them all, in one sentence for each kind."""
    return [
        f"{_HEADINGS.get(kind, f'Replaced ({kind})')}: {', '.join(names)}."
        for kind, names in names_by_kind(jobs).items()
    ]
