"""Find the URL from which others can install this cardlane.

cardlane isn't on PyPI, so its bare name would install a stranger's package.
"""

import importlib.metadata
import json
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from cardlane.errors import UsageError
from cardlane.paths import source_checkout

ARCHIVES = (".whl", ".tar.gz", ".zip")
CURE = "Give --source a git URL, a wheel's URL, or the path of a wheel or of a clone."

_PACKAGE_NAME = re.compile(r"^cardlane\s*@\s*")
# git's short form of an ssh URL, as in `git@example.com:a/cardlane.git`.
_SHORT_SSH_START = re.compile(r"^([\w.-]+@[\w.-]+):(?!//)/?")
_INSTALLABLE_URL = re.compile(r"(git\+)?(https?|ssh|git|file)://[^\s\"\\]+")


def find_source_url(option: str | None) -> str:
    """Turn the value of `--source` into a URL for pip. Without a value, return where this cardlane came from."""
    if option is None:
        return _find_own_origin()
    text = _PACKAGE_NAME.sub("", option.strip())
    text = _SHORT_SSH_START.sub(r"ssh://\1/", text)
    if "://" in text:
        return _normalize_url(text, option)
    return _path_to_url(text, option)


def is_local(url: str) -> bool:
    return url.removeprefix("git+").startswith("file:")


def _find_own_origin() -> str:
    checkout = source_checkout()
    if checkout:
        return checkout.as_uri()

    installed = next(iter(importlib.metadata.distributions(name="cardlane")), None)
    record = None
    if installed:
        record = installed.read_text("direct_url.json")
    if not record:
        raise UsageError("This cardlane doesn't know where it was installed from.", CURE)

    origin = json.loads(record)
    url = str(origin["url"])
    repository = origin.get("vcs_info")
    if repository:
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    if origin.get("subdirectory"):
        url += f"#subdirectory={origin['subdirectory']}"
    return url


def _path_to_url(text: str, option: str) -> str:
    path = Path(os.path.abspath(os.path.expanduser(text)))
    is_archive = path.is_file() and path.name.endswith(ARCHIVES)
    is_clone = (path / "tooling/cardlane").is_dir()
    if not text or not (is_archive or is_clone):
        raise UsageError(f"--source {option!r} is not a URL, a wheel or a clone of cardlane.", CURE)
    return path.as_uri()


def _normalize_url(text: str, option: str) -> str:
    url = text.replace(" ", "%20")
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise UsageError(f"--source is not a valid URL: {error}", CURE) from None
    if not _INSTALLABLE_URL.fullmatch(url):
        raise UsageError(f"--source {option!r} is not a URL that pip can install from.", CURE)
    if parts.password or (parts.username and "http" in parts.scheme):
        raise UsageError(
            "--source contains credentials, which would be committed.",
            "Put the credentials in the settings of git or pip.",
        )
    if parts.scheme.startswith(("git+", "file")) or parts.path.endswith(ARCHIVES):
        return url
    return f"git+{url}"
