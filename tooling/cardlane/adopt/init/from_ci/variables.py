"""Choose the variables of a CI command that belong in a lane, and spell CI's paths for the lane."""

import posixpath
import re

from cardlane.adopt.init.from_ci.model import Reading
from cardlane.checks.ci.expressions import BLANK
from cardlane.checks.ci.tracing.state import HOME, Call, Folder
from cardlane.checks.ci.workspace import WORKSPACE
from cardlane.checks.values import HOLE
from cardlane.config.placeholders import escape_placeholders
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.leases.ports import PORT_COUNTS

SECRET = "secrets"
UNKNOWN = "values that are known only in CI"
LEASED = "device ids and ports, which each job gets from its lease"
OF_THE_HOST = "paths, addresses and settings of the CI host"


_SECRET_NAME = re.compile(
    r"(.*_)?(TOKEN|SECRETS?|PASS(WORD|WD)?|CREDENTIALS?|(API|ACCESS|PRIVATE|SSH)_?KEY|AK|SK|PAT)(_.*)?", re.IGNORECASE
)
_DEVICE_NAME = re.compile(r"(?!.*NOSET).*(VISIBLE_DEVICES|DEVICE_IDS?|NPU_IDS?)")
_HOST_NAME = re.compile(
    r"(UV|PIP|CONDA|APT|NPM|GIT|GITHUB|GH|ACTIONS|RUNNER|DOCKER|CCACHE|CMAKE|AWS|OBS|IMAGE|COVERAGE)_.*"
    r"|.*_(PROXY|IFNAME|IF_IP|VERSION|IMAGE|RUNNER|COVERAGE)"
    r"|PATH|LD_LIBRARY_PATH|SHELL|TERM|DEBIAN_FRONTEND|MAX_JOBS|IMAGE",
    re.IGNORECASE,
)
# These say where the CI host has its models, or work around the real torch_npu.
_ONLY_FOR_CARDS = re.compile(
    r".*_OFFLINE|(.*_)?USE_MODELSCOPE(_.*)?|VLLM_WORKER_MULTIPROC_METHOD|TORCH_DEVICE_BACKEND_AUTOLOAD"
)
_WORKSPACE_PATH = re.compile(rf"{WORKSPACE}[^\s:,]*")


def choose_env(call: Call, cwd: str, reading: Reading) -> dict[str, str]:
    """Return the variables to copy, and record the others in `reading`."""
    env = {}
    for name, written in call.env.items():
        if not written.strip(BLANK) or not name.isidentifier():
            continue
        value = respell_paths(written, call.folder, cwd)
        if name == "PYTHONPATH":
            value = ":".join(part for part in value.split(":") if part and not _find_flaw(part)) or value
        reason = _find_reason_of_name(name, value) or _find_flaw(value)
        if reason:
            reading.leave_out(name, reason)
        else:
            env[str(name)] = escape_placeholders(value)
    return env


def suits_only_cards(name: str) -> bool:
    """Tell whether CI's value of a variable would harm the virtual backend, or a `prepare` that downloads models."""
    return _ONLY_FOR_CARDS.fullmatch(name) is not None


def count_visible_devices(call: Call) -> int | None:
    """Return how many cards a command is limited to, if CI says which."""
    ids = call.env.get(VISIBLE_DEVICES, "").replace(" ", "")
    if re.fullmatch(r"[0-9]{1,2}(,[0-9]{1,2})*", ids):
        return len(set(ids.split(",")))
    return None


def respell_paths(text: str, folder: Folder, cwd: str) -> str:
    """Spell the paths into CI's checkout from the lane's `cwd`."""

    def respell(found: re.Match[str]) -> str:
        in_workspace = f".{found[0].removeprefix(WORKSPACE)}"
        path = folder.locate(found[0]) or in_workspace
        return posixpath.relpath(f"/{path}", f"/{cwd}")

    return str(_WORKSPACE_PATH.sub(respell, text))


def can_be_copied(word: str) -> bool:
    """Tell whether a word is known in full, and would mean the same in a lane."""
    if HOME in word:
        return False
    return word.replace("\n", "").replace("\t", "").isprintable()


def _find_reason_of_name(name: str, value: str) -> str | None:
    # A number is no secret, as in `MAX_TOKEN_COUNT`.
    if _SECRET_NAME.fullmatch(name) and not re.fullmatch(r"[0-9]{1,6}|true|false", value, re.IGNORECASE):
        return SECRET
    if name in PORT_COUNTS or _DEVICE_NAME.fullmatch(name):
        return LEASED
    if _HOST_NAME.fullmatch(name):
        return OF_THE_HOST
    return None


def _find_flaw(value: str) -> str | None:
    if HOLE in value or BLANK in value:
        return UNKNOWN
    is_elsewhere = "://" in value and not re.search(r"://(localhost|127\.0\.0\.1)\b", value)
    # GitHub doesn't expand `~` or `$HOME` in `env`, but the scripts that read the variable often do.
    if is_elsewhere or value.startswith(("/", "~", "$")) or HOME in value:
        return OF_THE_HOST
    if not can_be_copied(value):
        return UNKNOWN
    return None
