"""Find the versions of a package that a project supports."""

import re
from typing import TYPE_CHECKING, NamedTuple

from cardlane.checks.context import CheckContext

if TYPE_CHECKING:
    from packaging.version import Version

LOWER_BOUND_OPERATORS = (">=", "~=")
# A version after a hyphen is part of another name, such as the tag of an image.
_VERSION = re.compile(r"(?<![\w.])(?<!\w-)v?(\d{1,9}(?:\.\d{1,9})+(?:(?:a|b|rc|\.post|\.dev)\d{1,9})*)")
_PINNING_FILE = re.compile(
    r"\.github/.*\.ya?ml|(.*/)?(Dockerfile[^/]*|[^/]*requirements[^/]*\.txt)|pyproject\.toml|setup\.py"
)


class Supported(NamedTuple):
    """The versions of one package that the project supports."""

    versions: set["Version"]
    # The lowest version after a `>=`. All versions above it are supported too.
    lower_bound: "Version | None" = None

    def has_dropped(self, version: "Version") -> bool:
        """Tell whether a version is unsupported. One that is newer than all others is yet to come, so it isn't."""
        return version not in self.versions and version < (self.lower_bound or max(self.versions))


def find_supported(context: CheckContext, package: str) -> Supported:
    """Return the versions that the config declares, or else those that the project pins anywhere."""
    name_pattern = re.escape(package).replace("_", "[-_]")
    for declared_name, versions in context.project.check.versions.items():
        if re.fullmatch(name_pattern, declared_name, re.IGNORECASE):
            return Supported(set(versions_in(" ".join(versions))))
    return _find_pinned(context, name_pattern)


def _find_pinned(context: CheckContext, name_pattern: str) -> Supported:
    # Such as `vllm`, `VLLM_TAG` or `vllm-release-tag`.
    key = rf"{name_pattern}(?:[-_](?:version|tag|ref|branch|release)s?)*"
    # The key outside a comment, an operator, and the rest of the line with the items of a YAML list below it.
    pin = re.compile(
        rf"""^[^#\n]*?(?<![\w/.-]){key}["']? *(>=|~=|==|=|:)(.*(?:\n *- .*)*)""", re.IGNORECASE | re.MULTILINE
    )
    # A file that is named after the key contains only versions.
    version_file = re.compile(rf"(\.github/)?\.?{key}(\.\w+)?", re.IGNORECASE)

    pinned = set()
    lower_bounds = []
    for path in context.project_files.files:
        if version_file.fullmatch(path):
            pinned.update(versions_in(context.project_files.text(path)))
        elif _PINNING_FILE.fullmatch(path):
            for operator, value in pin.findall(context.project_files.text(path)):
                versions = versions_in(re.sub(r"#.*", "", value))
                pinned.update(versions)
                if versions and operator in LOWER_BOUND_OPERATORS:
                    lower_bounds.append(versions[0])
    return Supported(pinned, min(lower_bounds, default=None))


def versions_in(text: str) -> list["Version"]:
    # Imported late: a hook must start fast, and most files have no guard.
    from packaging.version import VERSION_PATTERN, Version

    return [Version(word) for word in _VERSION.findall(text) if re.fullmatch(VERSION_PATTERN, word, re.VERBOSE)]
