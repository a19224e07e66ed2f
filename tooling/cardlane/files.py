"""Write a file that a user or another run depends on."""

import shutil
import tempfile
from pathlib import Path


def replace_file(file: Path, content: bytes) -> None:
    """Write a file in one step. If it is a symbolic link, write the file that it points to.

    An interrupt or a full disk never leaves half of the file, and a reader never sees half of it.
    """
    target = file.resolve()
    # In a folder, because a temporary file would be private, and a new file should have the user's usual mode.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".cardlane-") as folder:
        draft = Path(folder, "draft")
        draft.write_bytes(content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
