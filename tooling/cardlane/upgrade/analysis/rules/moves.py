"""Find where upstream has a name or a module now, if there is only one such place."""

import itertools
import re

from cardlane.upgrade.analysis.model.trees import Place, Tree, module_name, stem_of


def find_definition(tree: Tree, name: str) -> Place | None:
    """Return the only module-level definition of a name."""
    places = _find_two_definitions(tree, name)
    if len(places) == 1:
        return places[0]
    return None


def has_namesakes(tree: Tree, name: str) -> bool:
    """Tell whether several modules define a name."""
    return len(_find_two_definitions(tree, name)) > 1


def _find_two_definitions(tree: Tree, name: str) -> list[Place]:
    """Return a name's module-level definition in each of the first two files that have one."""
    definition = rf"^(?:(?:async +)?def +{name}\b|class +{name}\b|{name} *(?::.*)?=[^=])"
    return list(itertools.islice(tree.search(name, definition), 2))


def find_method(tree: Tree, name: str) -> Place | None:
    """Return the only definition of a method or a function."""
    places = list(itertools.islice(tree.search(name, rf"^[ \t]*(?:async +)?def +{name}\b"), 2))
    if len(places) == 1 and len(re.findall(rf"def +{name}\b", tree.files.text(places[0].path))) == 1:
        return places[0]
    return None


def find_module(tree: Tree, stem: str, names: list[str]) -> str | None:
    """Return the module that has all these names now. With no names, return the only module with the same last name."""
    if names:
        places = [find_definition(tree, name) for name in names]
        paths = {place.path for place in places if place}
        if None in places:
            return None
    else:
        ending = "/" + stem.rpartition("/")[2]
        paths = {path for path in tree.paths if stem_of(path).endswith(ending)}
    if len(paths) == 1:
        return module_name(paths.pop())
    return None
