"""Find the YAML files among the tests that contain a server's command line."""

import re
from collections.abc import Iterator
from typing import Any

from cardlane.checks.context import CheckContext
from cardlane.checks.documents import YAML_SUFFIXES
from cardlane.checks.values import Text, split_words, walk
from cardlane.vllm_ascend_project.conventions import SERVER_COMMAND_KEYS

_SERVER_SIGNS = (r"vllm\W+serve", "api_server", r"--port\b", "--[a-z_-]+parallel[-_]size", *SERVER_COMMAND_KEYS)
_SERVER_SIGN = re.compile("|".join(_SERVER_SIGNS))


def load_server_files(context: CheckContext, sign: re.Pattern[str]) -> Iterator[list[Any]]:
    """Yield the documents of each such file whose text has the sign. That saves parsing the other files."""
    for path in context.chosen_files:
        if not path.endswith(YAML_SUFFIXES) or path.startswith(".github/") or not context.layout.serves_tests(path):
            continue
        text = context.project_files.text(path)
        if _SERVER_SIGN.search(text) and sign.search(text):
            yield context.documents.load(path)


def command_lines(data: Any) -> Iterator[list[Any]]:
    """Yield the words of each text and each list, at any depth, that has a long option."""
    for part in walk(data):
        if isinstance(part, Text) and " --" in part.replace("\n", " "):
            yield split_words(part)
        elif isinstance(part, list) and any(isinstance(word, str) and word.startswith("--") for word in part):
            yield part
