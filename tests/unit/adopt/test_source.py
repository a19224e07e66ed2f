"""The values that `init --source` accepts and refuses."""

import pytest

from cardlane.adopt.init.source import find_source_url
from cardlane.errors import UsageError
from support.workspace import REPOSITORY


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("https://git.example/a/cardlane", "git+https://git.example/a/cardlane"),
        (" cardlane @ git+https://git.example/c.git@v1", "git+https://git.example/c.git@v1"),
        ("git@git.example:a/cardlane.git", "git+ssh://git@git.example/a/cardlane.git"),
        ("git+file:///srv/my tools@v1", "git+file:///srv/my%20tools@v1"),
        ("https://files.example/cardlane-1-py3-none-any.whl", "https://files.example/cardlane-1-py3-none-any.whl"),
        (str(REPOSITORY), REPOSITORY.as_uri()),
    ],
)
def test_sources(written, url):
    assert find_source_url(written) == url


@pytest.mark.parametrize(
    "written", ["", "cardlane", "cardlane==0.1", "gone.whl", "https://me:pw@git.example/c", "x://"]
)
def test_what_is_no_source(written):
    with pytest.raises(UsageError, match="--source"):
        find_source_url(written)
