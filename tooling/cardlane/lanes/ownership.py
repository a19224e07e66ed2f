"""List the tests that belong to lanes, so that the unit tests can leave them out."""

from pathlib import PurePosixPath

from cardlane.config import Project
from cardlane.lanes.discovery import TestFiles, is_excluded
from cardlane.lanes.needs import list_entries
from cardlane.node_id import NodeId


def list_owned_by_lanes(project: Project) -> tuple[list[str], list[str]]:
    """Return the paths and the node ids that the lanes own.

    If lanes own all the tests in a folder, the folder is listed in place of its files: its conftest may need a card.
    """
    test_files = TestFiles(project.root)
    files: set[str] = set()
    node_ids = []
    for lane in project.lanes.values():
        for entry in list_entries(project.root, lane):
            if NodeId.parse(entry).name is None:
                files.update(file for file in test_files.of_lane(lane, entry) or () if not is_excluded(lane, file))
            else:
                node_ids.append(entry)

    owned = files | _find_owned_folders(files, test_files)
    outermost = [path for path in owned if str(PurePosixPath(path).parent) not in owned]
    return sorted(outermost), node_ids


def _find_owned_folders(owned_files: set[str], test_files: TestFiles) -> set[str]:
    """Find the folders below the root that have no other test files than these."""
    folders = {str(folder) for file in owned_files for folder in PurePosixPath(file).parents}
    folders.discard(".")
    return {folder for folder in folders if owned_files.issuperset(test_files.under(folder) or ())}
