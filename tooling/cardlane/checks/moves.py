"""Find where files have moved to, going by git's history, its index and the work tree."""

import posixpath
from collections import Counter
from collections.abc import Collection

from cardlane.checks.files import ProjectFiles


def find_new_paths(project_files: ProjectFiles, old_paths: Collection[str]) -> dict[str, str]:
    """Return the present path of each of these missing files that has moved, once or several times."""
    repository = project_files.repository
    if not repository.has_commits():
        return {}
    moves = _collect_moves(project_files, old_paths)

    new_paths = {}
    for old_path in old_paths:
        path = old_path
        visited = set()
        while path in moves and path not in visited and not project_files.has_file(path):
            visited.add(path)
            path = moves[path]
        if project_files.has_file(path):
            new_paths[old_path] = path

    lost = set(old_paths) - new_paths.keys()
    if lost and repository.is_shallow():
        new_paths.update(_match_by_name(project_files, lost))
    return new_paths


def _collect_moves(project_files: ProjectFiles, old_paths: Collection[str]) -> dict[str, str]:
    """Return where each file went when it last left its path, and the same for each later path that is missing too."""
    repository = project_files.repository
    moves = repository.uncommitted_moves()
    settled = set(moves)
    pending = set(filter(_git_can_look_up, old_paths)) - settled
    while pending:
        deletion = repository.find_last_deletion(pending)
        if deletion is None:
            break
        commit, deleted = deletion
        if not deleted:
            break
        settled.update(deleted)
        moves_of_commit = repository.committed_moves(commit)
        for path in moves_of_commit.keys() & deleted:
            moves[path] = moves_of_commit[path]
            if not project_files.has_file(moves[path]):
                pending.add(moves[path])
        pending -= settled
    return moves


def _git_can_look_up(path: str) -> bool:
    """Tell whether a path is one line, and stays below the root. A person may have edited it."""
    return path.isprintable() and {"", ".", ".."}.isdisjoint(path.split("/"))


def _match_by_name(project_files: ProjectFiles, old_paths: Collection[str]) -> dict[str, str]:
    """Pair each missing file with the only file of the same name.

    CI's clones mostly have one commit, in which git sees no move. A move that passed the hook should pass there too.
    """
    name_counts = Counter(map(posixpath.basename, old_paths))
    new_paths = {}
    for old_path in old_paths:
        namesakes = project_files.files_with_same_name(old_path)
        if len(namesakes) == 1 and name_counts[posixpath.basename(old_path)] == 1:
            new_paths[old_path] = namesakes[0]
    return new_paths
