"""The placeholders in a lane's words, such as `{cards}`. Other braces are text, as in JSON or in `${NAME}`."""

import re
from collections.abc import Mapping

# These are filled when a job starts.
JOB_PLACEHOLDERS = ("cards", "port", "file", "python")
# These stand for the file of a variant in the short form.
VARIANT_PLACEHOLDERS = ("path", "name", "stem")

_PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z][\w-]*)\}")


def list_placeholders(word: str) -> list[str]:
    """List the names that a word has in braces."""
    return _PLACEHOLDER.findall(word)


def fill_placeholders(word: str, values: Mapping[str, str]) -> str:
    """Replace the placeholders that have a value, and leave the rest of the word as it is."""
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), word)
