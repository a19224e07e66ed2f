"""What lanes own, so that unit tests can leave it out."""

from pathlib import PurePosixPath

from cardlane.config import Project
from cardlane.lanes.discovery import TestFiles


def owned_by_lanes(project: Project) -> tuple[list[str], list[str]]:
    """Paths and node ids. Where lanes own all of a folder's tests it is named whole: its conftest may need a card."""
    test_files, nodes = TestFiles(project.root), []
    files: set[str] = set()
    for entry in (entry for lane in project.lanes.values() for entry in lane.paths):
        if "::" in entry:
            nodes.append(entry)
        else:
            files.update(test_files.under(entry) or ())
    folders = {str(folder) for file in files for folder in PurePosixPath(file).parents} - {"."}
    whole = files | {folder for folder in folders if files.issuperset(test_files.under(folder) or ())}
    return sorted(path for path in whole if str(PurePosixPath(path).parent) not in whole), nodes
