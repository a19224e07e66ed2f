"""Convert one batch: choose its files, take them off the exclude lists, and report. `commits` does the writing."""

from collections.abc import Collection, Sequence

from cardlane.batches.commits import commit_batch
from cardlane.batches.config_edit import replace_entries
from cardlane.batches.conversion import Conversion, Converter
from cardlane.batches.excludes import DISCOVERY_KEYS, Replacements
from cardlane.config import Project
from cardlane.errors import Status, UsageError, tell
from cardlane.findings import Finding, print_findings
from cardlane.lanes.patterns import covers_file, is_covered
from cardlane.quality.formatters import leaves_formatting_alone
from cardlane.quality.ruff.hooks import has_own_hook
from cardlane.text import one_line

# The replacements in each exclude list that changes, by the list's key.
ListEdits = dict[tuple[str, ...], Replacements]


def apply_batch(project: Project, paths: Sequence[str], *, dry_run: bool, signoff: bool) -> Status:
    """Convert the excluded files that the paths name, and commit the result. A path may be a folder or a glob."""
    converter = Converter(project)
    converter.repository.require_clean()
    files = _select_files(converter, paths)
    _require_committed(converter, paths, files)

    conversions, unusable = converter.convert(files)
    if not conversions:
        print_findings(unusable)
        print("batch: no file can be converted; fix these by hand first")
        return Status.FAILED

    converted_files = {conversion.path for conversion in conversions}
    edits = _plan_edits(converter, converted_files)
    _require_ruff_to_agree(converter, edits, converted_files)
    _print_edits(edits)
    if not dry_run:
        commit_batch(converter, paths, _edit_config(converter, edits), conversions, signoff=signoff)
    _print_summary(conversions, unusable, dry_run=dry_run)
    if leaves_formatting_alone(project) and not has_own_hook(converter.fixer.ruff.hooks, "format"):
        tell(
            f'Warning: with formatter = "{project.lint.formatter}", `lint` and `format` won\'t keep these files '
            'formatted.\nSet formatter = "ruff" in [tool.cardlane.lint], and keep the old formatter away from them.'
        )
    return Status.PASSED


def _select_files(converter: Converter, paths: Sequence[str]) -> list[str]:
    """Return the excluded files that the paths name. Each path must name at least one."""
    for path in paths:
        if any(covers_file(path, file) for file in converter.excluded_files):
            continue
        cure = "`cardlane batch plan` shows what is left."
        if any(covers_file(path, file) for file in converter.head_files):
            raise UsageError(f"{path} has no file that {converter.config.file.name} excludes from ruff.", cure)
        raise UsageError(f"{path} is not in git.", cure)
    return [file for file in converter.excluded_files if is_covered(file, paths)]


def _require_committed(converter: Converter, paths: Sequence[str], files: Sequence[str]) -> None:
    """Refuse those uncommitted changes to the batch or to the config that `require_clean` doesn't see."""
    config_name = converter.config.file.name
    for file in converter.repository.untracked():
        if file.endswith(".py") and is_covered(file, paths):
            raise UsageError(
                f"The work tree is dirty: {file} is in the batch and not in git.", "Commit or move that file first."
            )

    files_to_write = {*files, config_name}
    converter.repository.require_watched(files_to_write)
    if config_name not in converter.head_files:
        raise UsageError(f"The work tree is dirty: {config_name} is not in git.", "Commit that file first.")
    for file in sorted(files_to_write):
        if not (converter.repository.folder / file).exists():
            raise UsageError(f"{file} is in the batch and not in the work tree.", "Check that file out first.")


def _plan_edits(converter: Converter, converted_files: Collection[str]) -> ListEdits:
    files = [*converter.ruff_files, *converter.list_links_to_keep(converted_files)]
    submodules = converter.list_submodules()
    edits = {}
    for exclude_list in converter.exclude_lists:
        replacements = exclude_list.find_replacements(files, converted_files, submodules)
        if replacements:
            edits[exclude_list.key] = replacements
    return edits


def _require_ruff_to_agree(converter: Converter, edits: ListEdits, converted_files: set[str]) -> None:
    """Compare cardlane's reading of the globs with ruff's own, before anything depends on it."""
    old_lists = {}
    new_lists = {}
    for exclude_list in converter.exclude_lists:
        if exclude_list.key in DISCOVERY_KEYS and exclude_list.entries:
            (name,) = exclude_list.key
            old_lists[name] = exclude_list.entries
            new_lists[name] = exclude_list.replace(edits.get(exclude_list.key, {}))

    ruff = converter.fixer.ruff
    newly_checked = ruff.list_files(new_lists) - ruff.list_files(old_lists)
    unexpected = newly_checked.intersection(converter.ruff_files) - converted_files
    if unexpected:
        raise UsageError(
            f"After the exclude list is split, ruff would also check {min(unexpected)}.",
            "Split the entry for that file by hand first.",
        )


def _edit_config(converter: Converter, edits: ListEdits) -> bytes:
    """Return the content of ruff's config file with the new exclude lists."""
    config = converter.config
    content = converter.repository.read(converter.head_files[config.file.name])
    edits_by_full_key = {(*config.table_path, *key): replacements for key, replacements in edits.items()}
    return replace_entries(content, edits_by_full_key)


def _print_edits(edits: ListEdits) -> None:
    for replacements in edits.values():
        for entry, new_entries in replacements.items():
            if new_entries:
                print(one_line(f"exclude: {entry} becomes {', '.join(new_entries)}"))
            else:
                print(one_line(f"exclude: {entry} is removed"))


def _print_summary(conversions: Sequence[Conversion], unusable: Sequence[Finding], *, dry_run: bool) -> None:
    findings = list(unusable)
    changed_lines = 0
    for conversion in conversions:
        findings += conversion.findings
        changed_lines += conversion.changed_lines
    if findings:
        print("Fix these by hand:")
        print_findings(findings)

    if dry_run:
        action = "would convert"
    else:
        action = "converted"
    summary = f"batch: {action} {len(conversions)} files, {changed_lines} changed lines"
    summary += f"; {len(findings)} findings to fix by hand"
    if unusable:
        summary += f"; {len(unusable)} files stay excluded"
    print(summary)
