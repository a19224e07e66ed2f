"""Find out whether a project's CI has vLLM spawn its workers.

vLLM forks them by default, and switches to spawn by itself only for CUDA and XPU. A fork can't use an NPU that its
parent has touched, so tests that pass in such a CI fail without the setting.
"""

import re
from collections.abc import Iterable

from cardlane.adopt.init.inventory import Inventory, drop_comments, is_script_name
from cardlane.config import Lane
from cardlane.errors import tell

VARIABLE = "VLLM_WORKER_MULTIPROC_METHOD"
SPAWN = "spawn"

# The shell's `NAME=spawn` and `${NAME:-spawn}`, make's `NAME ?= spawn`, and a Dockerfile's `ENV NAME spawn`.
_ASSIGNMENT = re.compile(rf"\b{VARIABLE}[ \t:?=-]+[\"']?{SPAWN}\b")


def read_lane_env(inventory: Inventory) -> dict[str, str]:
    """Return the `card-env` that a new lane needs."""
    if _find_file_that_spawns(inventory):
        return {VARIABLE: SPAWN}
    return {}


def warn_about_lanes_that_fork(inventory: Inventory, lanes: Iterable[Lane]) -> None:
    """Name the existing lanes that lack CI's setting. The suites spawn by themselves."""
    names = [lane.name for lane in lanes if lane.paths and VARIABLE not in {**lane.card_env, **lane.env}]
    file = _find_file_that_spawns(inventory)
    if names and file:
        tell(
            f"Warning: {file} sets {VARIABLE}={SPAWN}, but these lanes don't: {', '.join(names)}. "
            f'Their tests may fail on cards until you add {VARIABLE} = "{SPAWN}" to each lane\'s `card-env`.'
        )


def _find_file_that_spawns(inventory: Inventory) -> str | None:
    for file, table in inventory.ci_tables:
        # The second form is an entry in the `env` list of Kubernetes.
        if table.get(VARIABLE) == SPAWN or (table.get("name"), table.get("value")) == (VARIABLE, SPAWN):
            return file
    for file in inventory.ci_files:
        if is_script_name(file):
            code = drop_comments(inventory.files.text(file))
            if _ASSIGNMENT.search(code):
                return file
    return None
