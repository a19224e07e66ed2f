"""List a lane's variants, and work out the settings that hold for each of them."""

import dataclasses
import fnmatch
import functools
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from cardlane.config import Lane, Project, Variant
from cardlane.config.placeholders import fill_placeholders
from cardlane.errors import UsageError
from cardlane.lanes.discovery import is_excluded, list_matching_files

MAX_VARIANTS = 4096


def list_variants(project: Project, lane: Lane) -> list[Variant]:
    """List the variants of a lane, with one for each file of a short form."""
    key = f"{project.config_file}: tool.cardlane.lanes.{lane.name}.variants"
    variants = []
    for variant in lane.variants:
        if variant.files:
            variants += _expand_short_form(project, lane, variant, key)
        else:
            variants.append(variant)
    if len(variants) > MAX_VARIANTS:
        raise UsageError(f"{key} makes {len(variants)} variants, and the limit is {MAX_VARIANTS}.")

    variants = _tell_files_apart(variants)
    for name, count in Counter(variant.name for variant in variants).items():
        if count > 1:
            raise UsageError(f"{key} has {count} variants with the name {name!r}.", "Give each a name of its own.")
    return variants


def apply_variant(lane: Lane, variant: Variant) -> Lane:
    """Return the lane as it holds for the jobs of one variant."""
    applied = dataclasses.replace(lane, env={**lane.env, **variant.env}, args=lane.args + variant.args, variants=())
    if variant.cards:
        return dataclasses.replace(applied, cards=variant.cards, auto_cards=False)
    return applied


def is_named(variant_name: str, patterns: Sequence[str]) -> bool:
    """Tell whether one of the user's names or globs means this variant."""
    return any(variant_name == pattern or fnmatch.fnmatchcase(variant_name, pattern) for pattern in patterns)


def _expand_short_form(project: Project, lane: Lane, short_form: Variant, key: str) -> list[Variant]:
    files: list[str] = []
    for pattern in short_form.files:
        matches = list_matching_files(project.root, pattern)
        if not matches:
            raise UsageError(f"{key} has {pattern!r} in `files`, which matches no file.")
        files += [file for file in matches if not is_excluded(lane, file)]
    if not files:
        raise UsageError(f"{key} has no variant, because `exclude` takes all of its `files`.")
    return [_make_variant_of_file(short_form, file, lane.cwd) for file in dict.fromkeys(files)]


def _make_variant_of_file(short_form: Variant, file: str, cwd: str) -> Variant:
    path = PurePosixPath(file)
    values = {"path": os.path.relpath(file, cwd), "name": path.name, "stem": path.stem}
    fill = functools.partial(fill_placeholders, values=values, keep_escapes=True)
    return Variant(
        name=path.stem,
        env={name: fill(value) for name, value in short_form.env.items()},
        args=tuple(map(fill, short_form.args)),
        cards=short_form.cards,
        file=file,
    )


def _tell_files_apart(variants: Sequence[Variant]) -> list[Variant]:
    """Name a variant after its file's whole path, if another variant has the name of its file."""
    counts = Counter(variant.name for variant in variants)
    renamed = []
    for variant in variants:
        if variant.file and counts[variant.name] > 1:
            renamed.append(dataclasses.replace(variant, name=variant.file.replace("/", ".")))
        else:
            renamed.append(variant)
    return renamed
