"""Tell whether a helper that is only named like a launcher, such as `GridRunner`, does start an engine."""

import re

from cardlane.checks.analysis.launches import Launch
from cardlane.checks.python.modules import FunctionOrClassNode, Module, Modules, statements_in_scope
from cardlane.vllm_ascend_project.conventions import RUNNER_CLASS_SUFFIX

# How many definitions and imports are followed from the helper.
MOST_STEPS = 200
ENGINE_PACKAGES = ("vllm.", "sglang.")
_ENGINE_NAME = re.compile(r"llm|sglang|openai", re.IGNORECASE)
_ENGINE_CODE = re.compile(
    r"\b(vllm|sglang)\b|LLM\b|(Vllm|OpenAI)\w*(Runner|Server)|subprocess|Popen|Process\(|spawn\(|init_process_group"
)


def starts_an_engine(launch: Launch, modules: Modules | None) -> bool:
    """Tell whether a launch may use cards. Without `modules`, a helper's own code can't be consulted."""
    call = launch.call
    if launch.kind not in ("engine", "command") or not call.short_name.endswith((RUNNER_CLASS_SUFFIX, "Server")):
        return True
    if _ENGINE_NAME.search(call.short_name) or call.name.startswith(ENGINE_PACKAGES):
        return True
    if modules:
        caller = modules.get(call.location.path)
        definition = _find_definition(modules, caller, call.name)
        if definition:
            return _leads_to_an_engine(modules, *definition)
    # The helper is from another project. Only vLLM's own words for its sizes speak for an engine.
    return any(str(name).endswith("_parallel_size") for name in launch.settings)


def _find_definition(modules: Modules, module: Module | None, name: str) -> tuple[Module, FunctionOrClassNode] | None:
    """Find the class or function behind a name or a dotted name in a module, also through imports."""
    for _ in range(MOST_STEPS):
        if module is None:
            break
        for statement in statements_in_scope(module.syntax.body):
            if isinstance(statement, FunctionOrClassNode) and statement.name == name:
                return module, statement
        target = modules.locate(module.imports.get(name, name), module.path)
        if target is None or not target.attributes:
            break
        module = modules.get(target.path)
        name = target.attributes[0]
    return None


def _leads_to_an_engine(modules: Modules, module: Module, definition: FunctionOrClassNode) -> bool:
    """Tell whether a definition, or one that it uses, names an engine or starts a process."""
    found = [(module, definition)]
    # The list grows while the loop goes through it.
    for owner, node in found:
        source = owner.source(node)
        names = set(re.findall(r"\w+", source))
        imported = " ".join(owner.imports.get(name, "") for name in names)
        if _ENGINE_CODE.search(source) or _ENGINE_CODE.search(imported):
            return True
        own_names = {getattr(statement, "name", "") for statement in owner.syntax.body}
        for name in sorted(names & (own_names | owner.imports.keys())):
            used = _find_definition(modules, owner, name)
            if used and used not in found and len(found) < MOST_STEPS:
                found.append(used)
    return False
