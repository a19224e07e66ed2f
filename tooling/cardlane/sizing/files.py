"""List the files that sizing may read."""

from collections.abc import Iterable

from cardlane.checks.files import ProjectFiles, folders_above
from cardlane.checks.layout import Layout
from cardlane.config import Project


def make_layout(project: Project, needed: Iterable[str]) -> Layout:
    """Return the project's layout, which also has the needed files that git doesn't list, as in a submodule."""
    tree = ProjectFiles(project.root)
    unlisted = [path for path in needed if path not in tree.files and (project.root / path).is_file()]
    # A test brings the conftests and helpers around it.
    foreign_folders = set()
    for path in unlisted:
        folders = [folder for folder in folders_above(path) if folder not in tree.folders]
        if folders and path.endswith(".py"):
            foreign_folders.add(folders[-1])
    for folder in foreign_folders:
        unlisted += [file.relative_to(project.root).as_posix() for file in (project.root / folder).rglob("*.py")]

    tree.files.update(unlisted)
    tree.folders.update(folder for path in unlisted for folder in folders_above(path))
    return Layout(project, tree)
