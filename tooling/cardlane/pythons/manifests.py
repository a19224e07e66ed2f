"""Read the requirements in the files that people write for a package manager or a task runner."""

import configparser
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from cardlane.config import read_text
from cardlane.pythons.version_syntax import from_conda_spec, from_constraint

# Each place is a dotted key, in which `*` stands for any name. It has a list of pip requirements, or a table of
# constraints by package.
PIXI_PLACES = ("dependencies", "pypi-dependencies", "feature.*.dependencies", "feature.*.pypi-dependencies")
HATCH_PLACES = ("envs.*.dependencies", "envs.*.extra-dependencies")
TOX_PLACES = ("env_run_base.deps", "env.*.deps")
PYPROJECT_PLACES = (
    "dependency-groups.*",
    "project.optional-dependencies.*",
    "project.dependencies",
    "tool.uv.dev-dependencies",
    "tool.pdm.dev-dependencies.*",
    "tool.rye.dev-dependencies",
    "tool.poetry.group.*.dependencies",
    "tool.poetry.dev-dependencies",
    "tool.poetry.dependencies",
    *(f"tool.pixi.{place}" for place in PIXI_PLACES),
    *(f"tool.hatch.{place}" for place in HATCH_PLACES),
    *(f"tool.tox.{place}" for place in TOX_PLACES),
)
PYPROJECT_CONSTRAINT_PLACES = ("tool.uv.override-dependencies", "tool.uv.constraint-dependencies")
PLACES_BY_TOML_FILE = {
    "Pipfile": ("dev-packages", "packages"),
    "pixi.toml": PIXI_PLACES,
    "hatch.toml": HATCH_PLACES,
    "tox.toml": TOX_PLACES,
}

# tox may limit a line to some of its environments, as in `lint: ruff`.
_TOX_CONDITION_OR_COMMENT = re.compile(r"^[\w{},!.-]+:\s+|\s#.*")
_QUOTED_PIN = re.compile(r"""["']([\w.-]+ *== *[0-9][\w.]*)["']""")


def read_places(document: Mapping[str, Any], places: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each requirement in these places of a TOML document, with the last key of its place."""
    for place in places:
        for key, value in _follow(document, place.split(".")):
            if isinstance(value, list):
                # An `include-group` entry is skipped: that group is read by itself.
                yield from ((line, key) for line in value if isinstance(line, str))
            elif isinstance(value, dict):
                yield from ((_from_table_entry(name, entry), key) for name, entry in value.items())


def _follow(table: Any, keys: Sequence[str]) -> Iterator[tuple[str, Any]]:
    if not isinstance(table, dict):
        return
    for key, value in table.items():
        if keys[0] not in ("*", key):
            continue
        if len(keys) == 1:
            yield key, value
        else:
            yield from _follow(value, keys[1:])


def _from_table_entry(name: str, entry: Any) -> str:
    if isinstance(entry, dict):
        entry = entry.get("version")
    if isinstance(entry, str):
        return from_constraint(name, entry)
    return name


def read_conda_environment(file: Path) -> Iterator[str]:
    """Yield the conda packages of an `environment.yml`, and those under its `pip`."""
    document = yaml.load(read_text(file), yaml.BaseLoader)
    for _, entries in _follow(document, ["dependencies"]):
        for entry in entries:
            if isinstance(entry, str):
                yield from_conda_spec(entry)
            else:
                yield from (line for line, _ in read_places(entry, ["pip"]))


def read_ini_file(file: Path) -> Iterator[str]:
    """Yield the `deps` of a `tox.ini`, or the requirements and extras of a `setup.cfg`."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(read_text(file), file.name)
    for section in parser.sections():
        for key, value in parser.items(section):
            if key in ("deps", "install_requires") or section == "options.extras_require":
                yield from (_TOX_CONDITION_OR_COMMENT.sub("", line) for line in value.splitlines())


def read_setup_script(file: Path) -> Iterator[str]:
    """Yield the exact pins that a `setup.py` has as whole strings. It isn't run."""
    for line in read_text(file).splitlines():
        yield from _QUOTED_PIN.findall(line.partition("#")[0])
