"""Writing a file that a user or another run depends on."""

import shutil
import tempfile
from pathlib import Path


def replace_file(file: Path, content: bytes) -> None:
    """In one step, so that an interrupt, a full disk or a reader never meets half of it. A link stays a link."""
    real = file.resolve()
    # In a folder, because a temporary file would be private, and a new file should have the user's usual mode.
    with tempfile.TemporaryDirectory(dir=real.parent, prefix=".cardlane-") as folder:
        (draft := Path(folder, "draft")).write_bytes(content)
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
