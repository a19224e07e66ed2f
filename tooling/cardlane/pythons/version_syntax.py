"""Write the version constraints of Poetry, Pipenv, pixi and conda as pip requirements."""

import re

_RELEASE = r"[0-9]+(?:\.[0-9]+)*"
_CLAUSE = re.compile(r"(?P<operator>[<>=!~^]*)\s*(?P<version>[0-9][\w.!+*]*)")
_CONDA_SPEC = re.compile(r"(?:\S+::)?(?P<name>[\w.-]+)\s*(?P<constraint>.*)")
# As in `=1.2.3=py311_0` and `1.2.3 py311_0`.
_CONDA_BUILD = re.compile(r"(?<=[\w*])[= ][\w*]+$")
PARTS_OF_A_RELEASE = 3


def from_constraint(name: str, constraint: str) -> str:
    """Translate a constraint such as `^1.2`, `1.2.3` or `>=1,<2`. pip has no "or", so that allows any version."""
    if "|" in constraint:
        return name
    clauses = [_translate_clause(match["operator"], match["version"]) for match in _CLAUSE.finditer(constraint)]
    return name + ",".join(clauses)


def from_conda_spec(spec: str) -> str:
    """Translate an entry of conda's `dependencies`, such as `conda-forge::ruff=0.14`."""
    match = _CONDA_SPEC.fullmatch(spec.strip())
    if match is None:
        return ""
    return from_constraint(match["name"], _CONDA_BUILD.sub("", match["constraint"]))


def _translate_clause(operator: str, version: str) -> str:
    is_release = re.fullmatch(_RELEASE, version)
    if operator in ("^", "~"):
        if not is_release:
            return f">={version}"
        return f">={version},<{_find_upper_bound(operator, [int(part) for part in version.split('.')])}"
    if operator == "=" and is_release and len(version.split(".")) < PARTS_OF_A_RELEASE:
        # To conda, `=1.2` is any release that starts so.
        return f"=={version}.*"
    if operator in ("", "="):
        return f"=={version}"
    return operator + version


def _find_upper_bound(operator: str, parts: list[int]) -> str:
    """`^` keeps the first part that isn't zero, and `~` keeps the first two parts."""
    if operator == "^":
        position = next((index for index, part in enumerate(parts) if part), len(parts) - 1)
    else:
        position = min(1, len(parts) - 1)
    return ".".join(map(str, [*parts[:position], parts[position] + 1]))
