"""The placeholders in a lane's words, such as `{cards}`. Other braces are text, as in JSON or in `${NAME}`."""

import re
from collections.abc import Mapping

# These are filled when a job starts.
JOB_PLACEHOLDERS = ("cards", "port", "file", "python")
# These stand for the file of a variant in the short form.
VARIANT_PLACEHOLDERS = ("path", "name", "stem")

# `{{name}}` is the text `{name}`.
_PLACEHOLDER = re.compile(r"\{(?P<escaped>\{[A-Za-z][\w-]*\})\}|(?<!\$)\{(?P<name>[A-Za-z][\w-]*)\}")


def list_placeholders(word: str) -> list[str]:
    """List the names that a word has in braces."""
    return [match["name"] for match in _PLACEHOLDER.finditer(word) if match["name"]]


def fill_placeholders(word: str, values: Mapping[str, str], *, keep_escapes: bool = False) -> str:
    """Replace the placeholders that have a value. With `keep_escapes`, the result can be filled again."""

    def replace(match: re.Match[str]) -> str:
        if match["escaped"] and not keep_escapes:
            return match["escaped"]
        return values.get(match["name"], match[0])

    return _PLACEHOLDER.sub(replace, word)


def escape_placeholders(text: str) -> str:
    """Return the word that stands for exactly this text."""
    return _PLACEHOLDER.sub(lambda match: f"{{{match[0]}}}", text)
