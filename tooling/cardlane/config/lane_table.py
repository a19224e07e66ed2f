"""Check the table of one lane, and turn it into a `Lane`."""

import dataclasses
import re
from collections.abc import Sequence

from cardlane.config.lane import CHIPS, SUITE_CARDS, Lane, ScaledTimeout, Variant, normalize_chip
from cardlane.config.placeholders import JOB_PLACEHOLDERS, VARIANT_PLACEHOLDERS, escape_placeholders, list_placeholders
from cardlane.config.table import Table
from cardlane.node_id import NodeId

MAX_CARDS = 1024
MAX_SHARDS = 1024
MAX_TIMEOUT_FACTOR = 100
MAX_VARIANT_NAME_LENGTH = 128
LANE_KEYS = tuple(
    field.name.replace("_", "-") for field in dataclasses.fields(Lane) if field.name not in ("name", "auto_cards")
)
VARIANT_KEYS = ("name", "env", "args", "cards", "files")
SHELL_OPERATORS = ("&&", "||", "|", ";", "&", ">", ">>", "<", "2>&1")

# These are compiled on first use, because most configs need few of them.
LANE_NAME = r"\w[\w.-]{0,63}"
ASSIGNMENT = r"[A-Za-z_]\w*="


def read_lane(lanes: Table, name: str) -> Lane:
    """Read one table of `tool.cardlane.lanes`."""
    if not re.fullmatch(LANE_NAME, name):
        raise lanes.error(name, "is not a valid lane name.", "Use up to 64 letters, digits, '_', '-' and '.'.")
    table = lanes.table(name)
    table.allow_only(LANE_KEYS)
    auto_cards = _has_auto_cards(table)
    cards = 1
    if not auto_cards:
        cards = table.whole_number("cards", MAX_CARDS)
    lane = Lane(
        name=name,
        cards=cards,
        paths=table.paths("paths"),
        suites=table.choices("suites", SUITE_CARDS),
        chip=_read_chip(table),
        timeout=table.seconds("timeout", Lane.timeout),
        env=_read_job_variables(table),
        python=table.optional_text("python"),
        default=table.flag("default", Lane.default),
        prepare=table.words("prepare"),
        exclusive=table.paths("exclusive"),
        skip=_read_skips(table),
        runner=table.texts("runner"),
        image=table.optional_text("image"),
        needs_card=_read_needs_card(table),
        auto_cards=auto_cards,
        exclude=table.paths("exclude"),
        args=_read_words(table, "args", JOB_PLACEHOLDERS),
        cwd=_read_cwd(table),
        command=_read_command(table),
        variants=_read_variants(table),
        test_timeout=_read_test_timeout(table),
        shards=_read_shards(table),
        watch=table.paths("watch"),
        card_env=_read_card_variables(table),
        may_be_empty=table.flag("may-be-empty", Lane.may_be_empty),
        scaled_timeout=_read_scaled_timeout(table),
    )
    _require_cards_for_suites(table, lane)
    _require_file_placeholder(table, lane)
    if lane.exclude and lane.command and not lane.paths and not any(variant.files for variant in lane.variants):
        cure = "Give the lane `paths` and the command {file}, or leave the tests out in the command itself."
        raise table.error("exclude", "has no effect, because the lane has no `paths`.", cure)
    return lane


def _has_auto_cards(lane: Table) -> bool:
    value = lane.values.get("cards")
    if not isinstance(value, str):
        return False
    if value.strip().lower() != "auto":
        raise lane.error("cards", f'must be a whole number from 1 to {MAX_CARDS}, or "auto", not {value!r:.80}.')
    return True


def _read_test_timeout(lane: Table) -> float | None:
    if "test-timeout" not in lane:
        return None
    return lane.seconds("test-timeout", Lane.timeout)


def _read_scaled_timeout(lane: Table) -> ScaledTimeout | None:
    if "scaled-timeout" not in lane:
        return None
    table = lane.table("scaled-timeout")
    table.allow_only(("factor", "extra"))
    factor = table.values.get("factor", ScaledTimeout.factor)
    if type(factor) not in (int, float) or not 1 <= factor <= MAX_TIMEOUT_FACTOR:
        raise table.error("factor", f"must be a number from 1 to {MAX_TIMEOUT_FACTOR}, not {factor!r:.80}.")
    return ScaledTimeout(factor, table.seconds("extra", ScaledTimeout.extra))


def _read_shards(lane: Table) -> int | None:
    if "shards" not in lane:
        return None
    return lane.whole_number("shards", MAX_SHARDS)


def _read_job_variables(table: Table, key: str = "env") -> dict[str, str]:
    variables = table.variables(key)
    if "ASCEND_RT_VISIBLE_DEVICES" in variables:
        cure = "To limit a run to some cards, export the variable in your shell instead."
        raise table.error(f"{key}.ASCEND_RT_VISIBLE_DEVICES", "would override the lease.", cure)
    return variables


def _read_card_variables(lane: Table) -> dict[str, str]:
    variables = _read_job_variables(lane, "card-env")
    for name in variables:
        if must_be_in_env(name):
            raise lane.error(f"card-env.{name}", "can't be set only for real cards.", "Move it to the lane's `env`.")
    return variables


def must_be_in_env(name: str) -> bool:
    """Tell whether `card-env` can't take a variable: a plan must know the ports, and search paths are set already."""
    return name in ("PATH", "PYTHONPATH") or name.endswith("_PORT")


def _read_skips(lane: Table) -> dict[str, str]:
    table = lane.table("skip")
    return {lane.path("skip", pattern): table.text(pattern) for pattern in table}


def _read_needs_card(lane: Table) -> dict[str, str]:
    table = lane.table("needs-card")
    reasons = {}
    for pattern in table:
        reason = table.text(pattern).strip()
        if not reason:
            raise table.error(pattern, "has no reason.", "Say why the virtual device can't run these tests.")
        reasons[lane.path("needs-card", pattern)] = reason
    return reasons


def _read_chip(lane: Table) -> str | None:
    chip = lane.optional_text("chip")
    if chip is None:
        return None
    if chip.lower().startswith("910b"):
        raise lane.error("chip", f"can't be {chip!r}.", "A 910B1 to 910B4 is 'a2'; a plain 910B is '910a'.")
    return lane.choice("chip", normalize_chip(chip), CHIPS)


def _read_cwd(lane: Table) -> str:
    written = lane.optional_text("cwd")
    if written is None:
        return Lane.cwd
    return lane.path("cwd", written)


def _read_words(table: Table, key: str, placeholders: Sequence[str]) -> tuple[str, ...]:
    words = table.words(key)
    for word in words:
        # A word with a space is a script or a sentence, and its braces are its own.
        if len(word.split()) > 1:
            continue
        for name in list_placeholders(word):
            if name not in placeholders:
                known = ", ".join(f"{{{placeholder}}}" for placeholder in placeholders)
                cure = f"Use one of: {known}. For the text itself, write {escape_placeholders(f'{{{name}}}')}."
                raise table.error(key, f"has {{{name}}}, which is not a placeholder.", cure)
    return words


def _read_command(lane: Table) -> tuple[str, ...]:
    command = _read_words(lane, "command", JOB_PLACEHOLDERS)
    if "command" not in lane:
        return ()
    if not command or not command[0].strip():
        raise lane.error("command", "names no program.", "Remove the key to run the lane's files with pytest.")
    if re.match(ASSIGNMENT, command[0]):
        problem = f"begins with {command[0]!r:.80}, but no shell runs the command."
        raise lane.error("command", problem, "Set the variable in the lane's `env`.")
    for word in command:
        if word in SHELL_OPERATORS:
            problem = f"has {word!r}, but no shell runs the command."
            raise lane.error("command", problem, 'Put the line in a script, or write ["bash", "-c", "the line"].')
    return command


def _read_variants(lane: Table) -> tuple[Variant, ...]:
    if lane.values.get("variants") == []:
        raise lane.error("variants", "is empty, so the lane would run nothing.", "Add a variant, or remove the key.")
    return tuple(_read_variant(table) for table in lane.tables("variants"))


def _read_variant(table: Table) -> Variant:
    table.allow_only(VARIANT_KEYS)
    files = table.paths("files")
    placeholders: Sequence[str] = JOB_PLACEHOLDERS
    if files:
        placeholders = (*JOB_PLACEHOLDERS, *VARIANT_PLACEHOLDERS)
    cards = None
    if "cards" in table:
        cards = table.whole_number("cards", MAX_CARDS)
    variant = Variant(
        name=_read_variant_name(table, is_short_form=bool(files)),
        env=_read_job_variables(table),
        args=_read_words(table, "args", placeholders),
        cards=cards,
        files=files,
    )
    if files and not _uses_any([*variant.args, *variant.env.values()], VARIANT_PLACEHOLDERS):
        cure = 'Give each job its file with {path}, {name} or {stem}, as in env = { CONFIG = "{path}" }.'
        raise table.error("files", "would make variants that are all the same.", cure)
    return variant


def _read_variant_name(table: Table, *, is_short_form: bool) -> str:
    if is_short_form:
        if "name" in table:
            raise table.error("name", "can't stand beside `files`.", "Each variant gets the name of its file.")
        return ""
    name = table.text("name").strip()
    if not name or len(name) > MAX_VARIANT_NAME_LENGTH or not name.isprintable() or "/" in name:
        problem = f"must have 1 to {MAX_VARIANT_NAME_LENGTH} characters and no '/', and is {name!r:.80}."
        raise table.error("name", problem)
    return name


def _uses_any(words: Sequence[str], placeholders: Sequence[str]) -> bool:
    return any(name in placeholders for word in words for name in list_placeholders(word))


def _require_cards_for_suites(table: Table, lane: Lane) -> None:
    sizes = [variant.cards for variant in lane.variants if variant.cards]
    if not lane.auto_cards:
        sizes.append(lane.cards)
    fewest = min(sizes, default=MAX_CARDS)
    for suite in lane.suites:
        if SUITE_CARDS[suite] > fewest:
            problem = f"has {suite!r}, which needs {SUITE_CARDS[suite]} cards; the lane has {fewest}."
            raise table.error("suites", problem, "Move the suite to a lane with more cards.")


def _require_file_placeholder(table: Table, lane: Lane) -> None:
    """Require that a command is told its job's file. Otherwise a file would count as passed, and never have run."""
    if not lane.command:
        return
    for variant in lane.variants or (Variant(""),):
        words = [*lane.command, *lane.args, *variant.args, *lane.env.values(), *variant.env.values()]
        has_placeholder = _uses_any(words, ["file"])
        if has_placeholder and not lane.paths:
            raise table.error("paths", "is missing, and the command has {file}.", "List the files that it is to run.")
        if lane.paths and not has_placeholder and not _names_its_only_file(lane):
            cure = "Put {file} where the file belongs. To run the command once, remove `paths`."
            raise table.error("command", "has no {file}, so it would not run the files of `paths`.", cure)


def _names_its_only_file(lane: Lane) -> bool:
    if len(lane.paths) > 1 or NodeId.parse(lane.paths[0]).name is not None:
        return False
    relative = lane.paths[0].removeprefix(f"{lane.cwd}/")
    return any(word.removeprefix("./") == relative for word in (*lane.command, *lane.args))
