"""Parameters and arguments, and the ways in which they don't fit each other."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from cardlane.checks.python.modules import FunctionNode
from cardlane.phrases import counted
from cardlane.upgrade.analysis.model.scopes import last_word, positional_parameters


@dataclass(frozen=True)
class Signature:
    """The parameters that a caller sees. A method's `self` isn't among them."""

    positional: tuple[str, ...]
    # The names that can be given as keywords.
    keywords: frozenset[str]
    required: tuple[str, ...]
    takes_more_positional: bool = False
    takes_more_keywords: bool = False

    def accepts(self, name: str) -> bool:
        return name in self.keywords or self.takes_more_keywords


@dataclass(frozen=True)
class Arguments:
    """The arguments of one call."""

    # For each argument before any `*`, the name of its variable or attribute. It is empty for other expressions.
    positional: tuple[str, ...]
    keywords: tuple[str, ...]
    has_more_positional: bool
    has_more_keywords: bool
    # False if some of the keywords are those that a dict may have.
    is_certain: bool = True


def read_signature(node: FunctionNode, *, is_bound: bool) -> Signature:
    arguments = node.args
    positional = [parameter.arg for parameter in positional_parameters(node)]
    required = positional[: len(positional) - len(arguments.defaults)]
    for parameter, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        if default is None:
            required.append(parameter.arg)
    keywords = {parameter.arg for parameter in (*arguments.args, *arguments.kwonlyargs)}
    if is_bound and positional:
        receiver = positional.pop(0)
        keywords.discard(receiver)
        required = [name for name in required if name != receiver]
    return Signature(
        positional=tuple(positional),
        keywords=frozenset(keywords),
        required=tuple(required),
        takes_more_positional=arguments.vararg is not None,
        takes_more_keywords=arguments.kwarg is not None,
    )


def read_arguments(call: ast.Call) -> Arguments:
    positional = []
    for argument in call.args:
        if isinstance(argument, ast.Starred):
            break
        name = ""
        if isinstance(argument, ast.Name | ast.Attribute):
            name = last_word(argument)
        positional.append(name)
    keywords = tuple(keyword.arg for keyword in call.keywords if keyword.arg)
    return Arguments(
        positional=tuple(positional),
        keywords=keywords,
        has_more_positional=len(positional) < len(call.args),
        has_more_keywords=len(keywords) < len(call.keywords),
    )


def find_misfits(signature: Signature, arguments: Arguments) -> Iterator[str]:
    """Yield each reason for which Python would refuse the call. Its subject is the function."""
    extra = len(arguments.positional) - len(signature.positional)
    if extra > 0 and not signature.takes_more_positional:
        yield f"gets {counted(extra, 'positional argument')} too many"
    by_position = signature.positional[: len(arguments.positional)]
    for name in arguments.keywords:
        if not signature.accepts(name):
            yield f"doesn't take `{name}`"
        elif name in by_position and name in signature.keywords:
            yield f"gets `{name}` twice"
    if arguments.has_more_keywords:
        return
    for name in signature.required:
        may_be_among_more = arguments.has_more_positional and name in signature.positional
        if name not in by_position and name not in arguments.keywords and not may_be_among_more:
            yield f"needs `{name}`"


def find_displaced(signature: Signature, names: tuple[str, ...]) -> Iterator[str]:
    """Yield each value that is named as one parameter, and that its position gives to another."""
    for name, parameter in zip(names, signature.positional, strict=False):
        if name != parameter and name in signature.keywords:
            yield f"gets `{name}` as `{parameter}`"
