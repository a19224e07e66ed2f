"""Work out the settings with which `cardlane exec --lane` runs its command."""

import dataclasses

from cardlane.config import Lane, Project, Variant
from cardlane.errors import UsageError, suggest_name
from cardlane.lanes import choose_lanes, make_jobs
from cardlane.lanes.variants import apply_variant, is_named, list_variants
from cardlane.phrases import name_some
from cardlane.sizing import size_jobs

MOST_NAMED_VARIANTS = 5


def resolve_lane(project: Project, name: str, variant_name: str | None, cards: int | None) -> Lane:
    """Return the lane as it holds for the command, with the settings of the variant and the user's number of cards."""
    [lane] = choose_lanes(project, [name], ())
    if variant_name is None:
        lane = dataclasses.replace(lane, variants=())
        applied = lane
    else:
        variant = _find_variant(project, lane, variant_name)
        # With its one variant alone, so that the files of the others are not read.
        lane = dataclasses.replace(lane, variants=(variant,))
        applied = apply_variant(lane, variant)
    return dataclasses.replace(applied, cards=cards or _count_cards(project, lane, applied))


def _find_variant(project: Project, lane: Lane, name: str) -> Variant:
    variants = list_variants(project, lane)
    matches = [variant for variant in variants if is_named(variant.name, [name])]
    if not matches:
        known = [variant.name for variant in variants]
        raise UsageError(f"Lane {lane.name} has no variant {name!r}.", suggest_name(name, known))
    if len(matches) > 1:
        names = name_some([variant.name for variant in matches], MOST_NAMED_VARIANTS)
        raise UsageError(f"{name!r} matches several variants of lane {lane.name}: {names}.", "Name one of them.")
    return matches[0]


def _count_cards(project: Project, lane: Lane, applied: Lane) -> int:
    """Return the size of the largest job, so that the command can run any of the lane's tests."""
    is_sized_by_files = applied.auto_cards or any(variant.file for variant in lane.variants)
    if not is_sized_by_files:
        return applied.cards
    jobs = size_jobs(project, make_jobs(project, [lane]))
    return max((job.lane.cards for job in jobs if job.starts_process), default=applied.cards)
