"""Find the line of an entry in the project's config, so that a finding can point there."""

from cardlane.checks.documents import Documents
from cardlane.checks.files import MAX_FILE_BYTES
from cardlane.checks.values import Location

CONFIG_FILE = "pyproject.toml"


def locate_in_config(documents: Documents, *words: str) -> Location:
    """Find the last word below the earlier ones, which are a table in `tool.cardlane` and perhaps a key.

    TOML's readers keep no lines, so this searches the text.
    """
    location = Location(CONFIG_FILE, 1)
    for word in ("tool.cardlane", *words):
        location = documents.locate_word(word, location, most_lines=MAX_FILE_BYTES)
    return location
