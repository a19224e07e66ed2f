"""YAML files among the tests that hold a server's command line."""

import re
from collections.abc import Iterator
from typing import Any

from cardlane.checks.context import CheckContext
from cardlane.checks.interpreter.library import words_of
from cardlane.checks.values import Text, walk

_LAUNCHES = re.compile(r"vllm\W+serve|api_server|--port\b|--[a-z_-]+parallel[-_]size|server_(cmd|args)")


def deployments(context: CheckContext, sign: re.Pattern[str]) -> Iterator[tuple[str, list[Any]]]:
    """Only those in whose text the sign is found, which spares parsing the others."""
    for path in context.chosen_files:
        if path.endswith((".yaml", ".yml")) and context.layout.serves_tests(path) and not path.startswith(".github/"):
            text = context.project_files.text(path)
            if _LAUNCHES.search(text) and sign.search(text):
                yield path, context.documents.load(path)


def command_lines(data: Any) -> Iterator[list[Any]]:
    """Each list of words, and each text that holds options."""
    for part in walk(data):
        if isinstance(part, Text) and " --" in part.replace("\n", " "):
            yield words_of(part)
        elif isinstance(part, list) and any(isinstance(word, str) and word.startswith("--") for word in part):
            yield part
