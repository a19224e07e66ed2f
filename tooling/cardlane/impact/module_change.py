"""Compare two versions of a Python file, and say what a job must use to be affected."""

import ast
import builtins
import copy
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cardlane.impact.outline import (
    Action,
    Binding,
    Load,
    Outline,
    is_in_standard_library,
    is_magic_name,
    list_bound_names,
    list_imports,
    read_outline,
)
from cardlane.impact.plain_code import FunctionNode, find_lookups, is_definition, list_evaluated_parts


@dataclass
class ModuleChange:
    """How a Python file has changed. If all fields are empty, only its comments, docstrings or layout have."""

    # What has changed, if that may affect every job that imports the file.
    for_every_importer: str | None = None
    # The functions that have changed or are gone, with their classes.
    functions: set[str] = field(default_factory=set)
    # The methods that take other parameters. A call can fail for that without running a line.
    signatures: set[str] = field(default_factory=set)
    # The module-level names that are new, gone, or have another value.
    names: set[str] = field(default_factory=set)
    removed_names: set[str] = field(default_factory=set)
    # The new names that are only imported, and hide no other. The old code of this file can't have used them.
    new_imported_names: set[str] = field(default_factory=set)
    # The names that the old version defined itself, and didn't only import.
    own_names: set[str] = field(default_factory=set, compare=False)
    # The dotted names that only one of the versions imports. An import may fail, or may run a module.
    added_imports: set[str] = field(default_factory=set)
    removed_imports: set[str] = field(default_factory=set)
    # Those of them whose name the code never uses.
    unused_imports: set[str] = field(default_factory=set)
    # Those that are surely modules, each with the modules that both versions import before it.
    changed_modules: dict[str, set[str]] = field(default_factory=dict)
    # What both versions import.
    kept_imports: set[str] = field(default_factory=set, compare=False)

    @property
    def is_empty(self) -> bool:
        return self == ModuleChange()


def compare_modules(old_source: bytes, new_source: bytes, module: str, path: str) -> ModuleChange:
    """Compare two versions of the file at a path, which is imported under a dotted name."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # Only the compiler finds some mistakes, such as `await` outside a coroutine.
            compile(new_source, path, "exec", dont_inherit=True)
        old = read_outline(old_source, module, path)
        new = read_outline(new_source, module, path)
        if b".__doc__" in new_source and old.docstrings != new.docstrings:
            return ModuleChange("a docstring that its code may read")
        return _compare(old, new, _find_rewritten(old, old_source, new, new_source))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ModuleChange("code that cardlane's Python can't read")


def _compare(old: Outline, new: Outline, rewritten: set[str]) -> ModuleChange:
    change = ModuleChange()
    _compare_functions(old, new, rewritten, change)
    _compare_bindings(old, new, change)
    _compare_imports(old, new, change)
    change.for_every_importer = change.for_every_importer or _find_wide_change(old, new, change)
    return change


def _find_rewritten(old: Outline, old_source: bytes, new: Outline, new_source: bytes) -> set[str]:
    """Name the old functions whose text differs. It takes far longer to compare their syntax trees."""
    old_texts = _quote_functions(old, old_source)
    new_texts = _quote_functions(new, new_source)
    return {name for name in old_texts if old_texts[name] != new_texts.get(name)}


def _quote_functions(outline: Outline, source: bytes) -> dict[str, list[bytes]]:
    lines = source.splitlines()
    texts: dict[str, list[bytes]] = {}
    for function in outline.functions:
        texts.setdefault(function.name, []).extend(lines[function.lines.start - 1 : function.lines.stop - 1])
    return texts


def _compare_functions(old: Outline, new: Outline, rewritten: set[str], change: ModuleChange) -> None:
    for name in rewritten:
        if _dump_bodies(old, name) != _dump_bodies(new, name):
            change.functions.add(name)
        if _list_signatures(old, name) != _list_signatures(new, name):
            change.functions.add(name)
            change.signatures.add(name)
    for function in (*old.functions, *new.functions):
        if function.is_compiled and function.name in change.functions:
            change.for_every_importer = f"the compiled function {function.name}, which coverage can't see"


def _dump_bodies(outline: Outline, name: str) -> list[list[str]]:
    return [list(map(ast.dump, function.body)) for function in outline.functions if function.name == name]


def _list_signatures(outline: Outline, name: str) -> list[str]:
    return [function.signature for function in outline.functions if function.name == name]


def _compare_bindings(old: Outline, new: Outline, change: ModuleChange) -> None:
    old_values = _describe_bindings(old)
    new_values = _describe_bindings(new)
    change.names = {name for name in {*old_values, *new_values} if old_values.get(name) != new_values.get(name)}
    change.removed_names = set(old_values) - set(new_values)
    change.own_names = _list_defined(old)
    if old.scope.own_names is not None:
        only_imported = set(new_values) - _list_defined(new)
        change.new_imported_names = only_imported - {*old.scope.own_names, *dir(builtins)}


def _describe_bindings(outline: Outline) -> dict[str, list[object]]:
    """Describe each binding of each name by its code, and by its place among the steps that can see or change it."""
    descriptions: dict[str, list[object]] = defaultdict(list)
    actions_before = 0
    bindings_before: Counter[str] = Counter()
    for step in outline.steps:
        if isinstance(step, Action):
            actions_before += 1
        elif isinstance(step, Binding):
            versions_seen = [bindings_before[_root_of(lookup)] for lookup in step.lookups]
            description = (step.source or ast.dump(step.node), actions_before, versions_seen)
            # `import a.b` and `import a.c` bind the same thing.
            if not step.source or description not in descriptions[step.name]:
                descriptions[step.name].append(description)
                bindings_before[step.name] += 1
    return dict(descriptions)


def _compare_imports(old: Outline, new: Outline, change: ModuleChange) -> None:
    change.added_imports = list_imports(new.steps) - list_imports(old.steps)
    change.removed_imports = list_imports(old.steps) - list_imports(new.steps)
    kept_modules = set(_list_modules(old)) & set(_list_modules(new))
    for modules in (_list_modules(old), _list_modules(new)):
        for index, module in enumerate(modules):
            if module not in kept_modules:
                change.changed_modules.setdefault(module, kept_modules.intersection(modules[:index]))
    change.kept_imports = list_imports(old.steps) & list_imports(new.steps)
    for step in old.steps:
        # After `import xml.dom`, the name `xml` has more than after `import xml`.
        if isinstance(step, Load) and isinstance(step.node, ast.Import) and step.module in change.removed_imports:
            change.names.add(_root_of(step.module))
    change.unused_imports = _find_unused(new, change.added_imports) | _find_unused(old, change.removed_imports)


def _list_modules(outline: Outline) -> list[str]:
    return [step.module for step in outline.steps if isinstance(step, Load)]


def _find_unused(outline: Outline, imports: set[str]) -> set[str]:
    if not imports:
        return set()
    code = [step.node for step in outline.steps]
    code += [statement for function in outline.functions for statement in function.body]
    used = {node.id for statement in code for node in ast.walk(statement) if isinstance(node, ast.Name)}
    bindings = [step for step in outline.steps if isinstance(step, Binding) and step.name not in used]
    return imports & {binding.source for binding in bindings}


def _find_wide_change(old: Outline, new: Outline, change: ModuleChange) -> str | None:
    """Name a change that can do more at import than give a name another value."""
    kept_names = _list_defined(old) & _list_defined(new)
    old_actions = _describe_actions(old, change.removed_imports, kept_names)
    new_actions = _describe_actions(new, change.added_imports, kept_names)
    if old_actions != new_actions:
        return _name_first_difference(old_actions, new_actions)
    for name in sorted(change.names):
        if is_magic_name(name):
            return f"the value of {name}"
    for lookup in sorted(_find_unproven_lookups(new) - _find_unproven_lookups(old)):
        return f"a new use of {lookup} at import"
    return None


def _list_defined(outline: Outline) -> set[str]:
    return {step.name for step in outline.steps if isinstance(step, Binding) and not step.source}


@dataclass(frozen=True)
class _Described:
    subject: str
    code: str


def _describe_actions(outline: Outline, own_imports: set[str], kept_names: set[str]) -> list[_Described]:
    """Describe the steps that may do anything, in their order. The imports that only this version has are left out."""
    described = []
    loaded = set(own_imports)
    # A module that is imported may import this one in turn, and then sees only the names so far.
    names_so_far = set()
    for step in outline.steps:
        if isinstance(step, Binding) and step.name in kept_names:
            names_so_far.add(step.name)
        elif isinstance(step, Load) and step.module not in loaded and not is_in_standard_library(step.module):
            loaded.add(step.module)
            described.append(_Described("the order of its imports", f"{step.module} {sorted(names_so_far)}"))
        elif isinstance(step, Action) and isinstance(step.node, ast.ClassDef):
            described.append(_Described(f"the class {step.node.name}", _dump_class(step.node, outline)))
        elif isinstance(step, Action):
            described.append(_Described("code that runs at import", ast.dump(step.node)))
    return described


def _dump_class(node: ast.ClassDef, outline: Outline) -> str:
    """Describe a class without the parameters of its plain methods, which matter only to their callers."""
    shell = copy.copy(node)
    shell.body = []
    members = []
    for member in node.body:
        if isinstance(member, FunctionNode) and outline.is_plain_function(member):
            members.append(f"{member.name} {[ast.dump(decorator) for decorator in member.decorator_list]}")
        else:
            members.append(ast.dump(member))
    return f"{ast.dump(shell)} {members}"


def _name_first_difference(old: Sequence[_Described], new: Sequence[_Described]) -> str:
    in_both = set(old) & set(new)
    for described in (*new, *old):
        if described not in in_both:
            return described.subject
    return "the order of the code that runs at import"


def _find_unproven_lookups(outline: Outline) -> set[str]:
    """Find the lookups of plain steps that may fail: all attributes, and each name that no earlier step has bound."""
    unproven = set()
    bound = {*dir(builtins), "__file__"}
    for step in outline.steps:
        for lookup in _list_lookups(step, outline):
            if _root_of(lookup) not in bound:
                unproven.add(_root_of(lookup))
            elif "." in lookup:
                unproven.add(lookup)
        if isinstance(step, Binding):
            bound.add(step.name)
        elif isinstance(step, Action) and is_definition(step.node):
            bound.update(list_bound_names(step.node))
    return unproven


def _list_lookups(step: Binding | Load | Action, outline: Outline) -> Iterator[str]:
    if isinstance(step, Binding):
        yield from step.lookups
    elif isinstance(step.node, ast.ClassDef):
        for member in step.node.body:
            if isinstance(member, FunctionNode):
                for part in list_evaluated_parts(member, evaluates_annotations=outline.evaluates_annotations):
                    yield from find_lookups(part)


def _root_of(dotted: str) -> str:
    return dotted.partition(".")[0]
