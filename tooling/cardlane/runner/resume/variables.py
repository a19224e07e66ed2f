"""Digest the environment variables that may change a test's result.

Any library may read any variable. So all count, but for those that are known to say only where and when a run is.
"""

import fnmatch
import functools
import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from cardlane.backends.cann import ATB_HOME, CANN_HOME

_CIRCUMSTANCES = {
    "the shell and the login": """
        _ PWD OLDPWD SHLVL SHELL HOME USER USERNAME LOGNAME MAIL PS[0-9] PROMPT_COMMAND HISTFILE BASH_* ZSH*
        XDG_* DBUS_* SSH_* SUDO_* GPG_* MOTD_* TMPDIR TMP TEMP INVOCATION_ID JOURNAL_STREAM SYSTEMD_* MANPATH INFOPATH
    """,
    "the terminal and the editor": """
        TERM TERM_* COLORTERM COLUMNS LINES NO_COLOR FORCE_COLOR CLICOLOR* LS_COLORS TMUX* STY WINDOW WINDOWID DISPLAY
        WAYLAND_* WT_* WSL* ITERM_* KITTY_* GNOME_* VTE_* VSCODE_* EDITOR VISUAL PAGER LESS* BROWSER GIT_*
    """,
    "the way to the target Python, whose packages count instead": """
        PATH VIRTUAL_ENV* CONDA_* _CONDA_* _CE_* PYENV_* NOX_* UV UV_* PIP_* PIPX_* PYTEST_CURRENT_TEST PYTEST_VERSION
        PYTEST_XDIST_WORKER* PYTEST_XDIST_TESTRUNUID PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE
    """,
    "CI's run, attempt and runner": """
        GITHUB_* GH_TOKEN RUNNER_* ACTIONS_* ImageOS ImageVersion BUILDKITE* CIRCLE_* GITLAB_*
        CI_JOB_* CI_PIPELINE_* CI_RUNNER_* CI_CONCURRENT_* CI_BUILD* CI_PROJECT_DIR CI_REPOSITORY_URL CI_*_PASSWORD
        JENKINS_* HUDSON_* BUILD_ID BUILD_NUMBER BUILD_TAG BUILD_URL BUILD_DISPLAY_NAME EXECUTOR_NUMBER RUN_*_URL
        WORKSPACE WORKSPACE_TMP SLURM_* TRACEPARENT AWS_SESSION_TOKEN *RUN_ID *RUN_NUMBER *RUN_ATTEMPT *JOB_ID
    """,
    "the host and its network": """
        HOST HOSTNAME *_HOSTNAME HOST_IP *_HOST_IP NODE_NAME NODE_LABELS NODE_IP POD_* CONTAINER_*
        KUBERNETES_* *_SERVICE_HOST *_SERVICE_PORT* *_PORT_[0-9]*_TCP* *_PORT_[0-9]*_UDP*
        HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY *_proxy HCCL_IF_IP *_SOCKET_IFNAME MASTER_ADDR
    """,
    "the cards and ports that a lease decides": """
        *_VISIBLE_DEVICES ASCEND_DEVICE_ID ASCEND_RUNTIME_OPTIONS ASCEND_ALLOW_LINK ASCEND_DOCKER_RUNTIME
        ASCEND_PROCESS_LOG_PATH MASTER_PORT VLLM_PORT HCCL_IF_BASE_PORT HCCL_*_SOCKET_PORT_RANGE
    """,
    "cardlane's own folders, and a lease around the run": """
        CARDLANE_*_DIR CARDLANE_CARDS CARDLANE_PORTS CARDLANE_LEASE CARDLANE_JOB* CARDLANE_OWN_FOLDERS
        CARDLANE_MODEL_INFOS CARDLANE_FOREIGN_CARDS CARDLANE_FIRST_IDS CARDLANE_SEGMENT_LIST CARDLANE_WARM_DEBUG
    """,
}
_CIRCUMSTANCE = re.compile(
    "|".join(fnmatch.translate(glob) for text in _CIRCUMSTANCES.values() for glob in text.split())
)
# Kubernetes gives each pod a variable `NAME_PORT` with such a value for each service of its namespace.
_SERVICE_ADDRESS = re.compile(r"(tcp|udp)://\S+")
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASS|KEY|CREDENTIAL|AUTH", re.IGNORECASE)
# The digest of a secret is slow to compute, so that guessing the secret from it is slow too.
ROUNDS_FOR_A_SECRET = 20_000
DIGEST_BYTES = 5


def digest_variables(env: Mapping[str, str], root: Path, salt: str) -> dict[str, str]:
    """Return a digest of each variable that matters, by its name."""
    folders = {"{root}": str(root), "{cann}": env.get(CANN_HOME, ""), "{home}": env.get("HOME", "")}
    digests = {}
    for name, value in env.items():
        is_service = name.endswith("_PORT") and _SERVICE_ADDRESS.fullmatch(value)
        if not _CIRCUMSTANCE.match(name) and not is_service:
            digests[name] = _digest(name, _spell_for_any_host(name, value, folders), salt)
    return digests


def _spell_for_any_host(name: str, value: str, folders: Mapping[str, str]) -> str:
    if name == ATB_HOME:
        # The real path has ATB's version in place of `latest`.
        value = os.path.realpath(value)
    for placeholder, folder in folders.items():
        if folder.strip("/"):
            value = value.replace(folder, placeholder)
    if name.endswith("PATH"):
        # Each time that a shell sources CANN's script, it adds the same folders again.
        value = os.pathsep.join(dict.fromkeys(value.split(os.pathsep)))
    return value


# Most variables are the same in every lane.
@functools.lru_cache(maxsize=1024)
def _digest(name: str, value: str, salt: str) -> str:
    rounds = 1
    if _SECRET_NAME.search(name):
        rounds = ROUNDS_FOR_A_SECRET
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(value), os.fsencode(salt + name), rounds, DIGEST_BYTES).hex()
