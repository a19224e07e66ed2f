"""The ops of vllm-ascend's compiled extension, under the schemas of the release or checkout in use."""

import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch

from .registry import EXTENSION, OPS, register

# The macros that vllm-ascend's CMakeLists.txt defines for both A2 and A3.
DEFINED_MACROS = {"VLLM_ENABLE_ATB_AND_DIRECT_KERNELS"}

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_STRING_OR_COMMENT = re.compile(rf"({_STRING}|'(?:[^'\\\n]|\\.)')|//[^\n]*|/\*.*?\*/", re.DOTALL)
_DIRECTIVE = re.compile(r"\s*#\s*(ifdef|ifndef|if|elif|else|endif)\b(.*)")
_DEFINITION = re.compile(rf"\.\s*def\s*\(\s*((?:{_STRING}\s*)+)")
_SCHEMA = re.compile(r"\s*[A-Za-z_][\w.]*\s*\(.*\)\s*->.+", re.DOTALL)


@functools.cache
def load(package: Path) -> None:
    """Register the ops that the vllm_ascend package in this folder declares, as importing its extension does."""
    register_declared(read_schemas(package), EXTENSION)


def register_declared(schemas: Iterable[str], namespace: str) -> None:
    """Register an op for each schema, with our function of the same name if there is one."""
    ours = {_name_of(op.schema): op for op in OPS if op.namespace == EXTENSION}
    for name, schema in {_name_of(schema): schema for schema in schemas}.items():
        register(f"{namespace}::{schema}", ours.get(name))


def read_schemas(package: Path) -> list[str]:
    """Return the schemas of a checkout's sources, else those of a built extension, else our own."""
    # The sources come first, because a checkout's build may be older than they are.
    schemas = []
    for source in sorted(package.resolve().parent.glob("csrc/*.cpp")):
        schemas += find_in_source(source.read_text(encoding="utf-8", errors="replace"))
    if not schemas:
        for library in sorted(package.glob("vllm_ascend_C*.so"))[:1]:
            schemas += find_in_library(library.read_bytes())
    return schemas or list_own_schemas()


def list_own_schemas() -> list[str]:
    """Return the schemas for which our functions were written."""
    return [op.schema.partition("::")[2] for op in OPS if op.namespace == EXTENSION]


def find_in_library(library: bytes) -> list[str]:
    """Return the schemas among the strings of a compiled library."""
    schemas = []
    for arrow in re.finditer(rb"\)\s*->", library):
        start = library.rfind(b"\0", 0, arrow.start()) + 1
        text = library[start : library.find(b"\0", arrow.end())].decode(errors="replace")
        if _SCHEMA.fullmatch(text) and _can_parse(text):
            schemas.append(text.strip())
    return schemas


def find_in_source(source: str) -> list[str]:
    """Return the schemas that a C++ file defines when it is built for A2 or A3."""
    if "TORCH_LIBRARY" not in source:
        return []
    without_comments = _STRING_OR_COMMENT.sub(lambda match: match[1] or " ", source.replace("\\\n", ""))
    schemas = []
    for literals in _DEFINITION.findall("\n".join(_select_compiled_lines(without_comments))):
        text = "".join(literal[1:-1] for literal in re.findall(_STRING, literals))
        text = text.encode().decode("unicode_escape").strip()
        # The same call also binds plain Python functions, by a bare name.
        if _SCHEMA.fullmatch(text):
            schemas.append(text)
    return schemas


def _select_compiled_lines(source: str) -> Iterator[str]:
    """Yield the lines that the preprocessor keeps."""
    # For each open #if, the conditions of its branches so far.
    open_ifs: list[list[bool]] = []
    for line in source.splitlines():
        directive = _DIRECTIVE.match(line)
        if directive is None:
            if all(branches[-1] and not any(branches[:-1]) for branches in open_ifs):
                yield line
            continue
        keyword, condition = directive.groups()
        if keyword == "endif":
            open_ifs.pop()
        elif keyword == "else":
            open_ifs[-1].append(True)
        elif keyword == "elif":
            open_ifs[-1].append(_evaluate(condition))
        elif keyword == "ifndef":
            open_ifs.append([not _evaluate(condition)])
        else:
            open_ifs.append([_evaluate(condition)])


def _evaluate(condition: str) -> bool:
    """Evaluate a condition that joins macros with `!`, `&&`, `||` and brackets. Any other term is false."""
    condition = re.sub(r"\bdefined\b|\s", "", condition)
    innermost = re.search(r"\(([^()]*)\)", condition)
    if innermost:
        return _evaluate(condition.replace(innermost[0], str(int(_evaluate(innermost[1])))))
    if "||" in condition:
        return any(_evaluate(part) for part in condition.split("||"))
    if "&&" in condition:
        return all(_evaluate(part) for part in condition.split("&&"))
    if condition.startswith("!"):
        return not _evaluate(condition[1:])
    return condition == "1" or condition in DEFINED_MACROS


def _can_parse(text: str) -> bool:
    try:
        torch._C.parse_schema(text)
    except (RuntimeError, IndexError, ValueError):
        return False
    return True


def _name_of(schema: str) -> str:
    return schema.partition("(")[0].rpartition("::")[2].strip()
