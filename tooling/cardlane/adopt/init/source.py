"""Where others get this cardlane from. It isn't on PyPI, so its bare name would install a stranger's package."""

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


def source_url(named: str | None) -> str:
    return _from_words(named) if named is not None else _installed_from()


def is_local(url: str) -> bool:
    return url.removeprefix("git+").startswith("file:")


def _installed_from() -> str:
    if checkout := source_checkout():
        return checkout.as_uri()
    installed = next(iter(importlib.metadata.distributions(name="cardlane")), None)
    if not (record := installed and installed.read_text("direct_url.json")):
        raise UsageError("This cardlane doesn't know what it was installed from.", CURE)
    origin = json.loads(record)
    url = str(origin["url"])
    if repository := origin.get("vcs_info"):
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    return url + (f"#subdirectory={origin['subdirectory']}" if origin.get("subdirectory") else "")


def _from_words(named: str) -> str:
    written = re.sub(r"^cardlane\s*@\s*", "", named.strip())
    written = re.sub(r"^([\w.-]+@[\w.-]+):(?!//)/?", r"ssh://\1/", written)
    if "://" not in written:
        path = Path(os.path.abspath(os.path.expanduser(written)))
        if written and ((path.is_file() and path.name.endswith(ARCHIVES)) or (path / "tooling/cardlane").is_dir()):
            return path.as_uri()
        raise UsageError(f"--source {named!r} is no URL, no wheel and no clone of cardlane.", CURE)
    try:
        url = urlsplit(text := written.replace(" ", "%20"))
    except ValueError as error:
        raise UsageError(f"--source is no URL: {error}", CURE) from None
    if not re.fullmatch(r"(git\+)?(https?|ssh|git|file)://[^\s\"\\]+", text):
        raise UsageError(f"--source {named!r} is no URL that pip installs from.", CURE)
    if url.password or (url.username and "http" in url.scheme):
        raise UsageError(
            "--source holds credentials, which would be committed.", "Leave them to git's or pip's own settings."
        )
    return text if url.scheme.startswith(("git+", "file")) or url.path.endswith(ARCHIVES) else f"git+{text}"
