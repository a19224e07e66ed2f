"""Read the values that the pipelines of GitLab and Buildkite share: lists of texts, scripts and variables."""

import re
from typing import Any

from cardlane.checks.ci.workflows import Table
from cardlane.checks.documents import mapping, sequence
from cardlane.checks.values import HOLE, Text, located

_VARIABLE = re.compile(r"\$\{?(\w+)\}?")


def list_texts(value: Any) -> list[Text]:
    """List the texts of a value that is one text, or a list that may have lists in it."""
    if isinstance(value, Text):
        return [value]
    return [text for item in sequence(value) for text in list_texts(item)]


def join_lines(lines: list[Text]) -> Text:
    """Make one script of lines that share a shell. Those near the last line keep their numbers."""
    last = lines[-1].place
    script = lines[-1].rstrip("\n")
    first_line = last.line
    for line in reversed(lines[:-1]):
        text = line.rstrip("\n")
        gap = 1
        if line.place.path == last.path:
            gap = max(1, first_line - line.place.line - text.count("\n"))
        script = text + "\n" * gap + script
        first_line -= gap + text.count("\n")
    joined: Text = located(script, last._replace(line=first_line))
    return joined


def read_env(variables: Table) -> dict[str, str]:
    """Return the value of each variable, with the earlier variables filled in."""
    env: dict[str, str] = {}
    for name, value in variables.items():
        env[name] = fill_variables(str(mapping(value).get("value", value)), env)
    return env


def fill_variables(text: str, env: dict[str, str]) -> str:
    """Replace each `$NAME` with its value, or with a `HOLE`."""
    # The result is cut off, because variables that repeat each other could grow without limit.
    return _VARIABLE.sub(lambda variable: env.get(variable[1], HOLE), text)[: 10 * len(text) + 1000]
