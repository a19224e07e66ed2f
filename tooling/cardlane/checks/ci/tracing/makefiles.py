"""Turn a call of make into the shell scripts that it would run. Pattern rules and make's functions aren't followed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from cardlane.checks.ci.tracing.state import Call, Folder
from cardlane.checks.ci.tracing.wrappers import ASSIGNMENT
from cardlane.checks.values import HOLE, LONGEST_VALUE, Location, Text, located

DEEPEST_NESTING = 10
MOST_EXPANSIONS = 10_000

_FILE_NAMES = ("GNUmakefile", "makefile", "Makefile")
_VARIABLE = re.compile(r"(?P<export>export\s+)?(?:override\s+)?(?P<name>[\w.-]+)\s*(?P<kind>[:?+!]*)=\s*(?P<value>.*)")
_RULE = re.compile(r"(?P<targets>[^:=]+)::?(?P<needs>[^;]*)(?:;(?P<recipe>.*))?")
_CONDITION = re.compile(r"(?P<kind>ifn?eq|ifn?def)\s*(?P<operands>.*)")
_REFERENCE = re.compile(r"\$(?:\((?P<round>(?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)|\{(?P<curly>[^{}]*)\}|(?P<one>.))")


@dataclass(frozen=True)
class Recipe:
    """One line of a recipe, which gets a shell of its own."""

    script: Text
    env: dict[str, str]
    folder: Folder


@dataclass
class _Rule:
    needs: list[str] = field(default_factory=list)
    lines: list[Text] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)


def list_recipes(call: Call) -> list[Recipe] | None:
    """List the lines that a call of make runs. Return None if the project has no such Makefile or target."""
    folder = call.folder
    names: tuple[str, ...] = _FILE_NAMES
    overrides = {}
    targets = []
    words = iter(call.words[1:])
    for word in words:
        assignment = ASSIGNMENT.fullmatch(word)
        if word == "-C":
            folder = folder.enter(next(words, "."))
        elif word == "-f":
            names = (next(words, ""),)
        elif assignment:
            overrides[assignment["name"]] = assignment["value"]
        elif not word.startswith("-") and not word.isdecimal():
            targets.append(word)

    file = next(filter(None, map(folder.locate_file, names)), None)
    if file is None:
        return None
    makefile = _Makefile(folder, call.env, overrides)
    makefile.read(file, depth=0)
    targets = targets or [name for name in makefile.rules if not name.startswith(".")][:1]
    if not makefile.rules.keys() >= set(targets):
        return None
    return [recipe for target in targets for recipe in makefile.build(target)]


class _Makefile:
    def __init__(self, folder: Folder, env: dict[str, str], overrides: dict[str, str]) -> None:
        self._folder = folder
        self._overrides = overrides
        self._variables = {"MAKE": "make", "CURDIR": folder.path, "PWD": folder.path, **env}
        self._exported = [*env, *overrides]
        self._built: set[str] = set()
        self._expansions_left = MOST_EXPANSIONS
        self.rules: dict[str, _Rule] = {}

    def read(self, file: str, depth: int) -> None:
        rules: list[_Rule] = []
        # For each open conditional, whether its lines count.
        conditions: list[bool] = []
        for line in _join_lines(file, self._folder.files.text(file)):
            if line.startswith("\t") and rules:
                for rule in rules:
                    if all(conditions):
                        rule.lines.append(line)
                continue
            text = line.partition("#")[0].strip()
            if self._follow_conditional(text, conditions) or not text or not all(conditions):
                continue
            rules = self._read_statement(text, line.place, depth)

    def build(self, target: str) -> Iterator[Recipe]:
        """Yield the lines for the prerequisites of a target, and then its own."""
        if target in self._built or target not in self.rules:
            return
        self._built.add(target)
        rule = self.rules[target]
        for needed in rule.needs:
            yield from self.build(needed)
        outer_variables = self._variables
        self._variables = {**outer_variables, **rule.variables, "@": target}
        env = {name: self._expand(f"$({name})") for name in self._exported}
        for line in rule.lines:
            script = self._expand(line).lstrip("\t @+-")
            yield Recipe(located(script, line.place), env, self._folder)
        self._variables = outer_variables

    def _follow_conditional(self, text: str, conditions: list[bool]) -> bool:
        """Update the open conditionals, and return whether the line is one."""
        condition = _CONDITION.fullmatch(text)
        if condition:
            conditions.append(self._holds(condition["kind"], condition["operands"]))
        elif conditions and text.split()[:1] == ["else"]:
            next_condition = _CONDITION.search(text)
            conditions[-1] = not conditions[-1]
            if conditions[-1] and next_condition:
                conditions[-1] = self._holds(next_condition["kind"], next_condition["operands"])
        elif conditions and text == "endif":
            conditions.pop()
        else:
            return False
        return True

    def _holds(self, kind: str, operands: str) -> bool:
        if kind.endswith("def"):
            result = bool(self._expand(f"$({operands})"))
        else:
            left, _, right = self._expand(operands).strip("()").partition(",")
            result = left.strip() == right.strip()
        return result != kind.startswith("ifn")

    def _read_statement(self, text: str, place: Location, depth: int) -> list[_Rule]:
        """Read a line that is no recipe. Return the rules to which the next recipe lines belong."""
        keyword, _, rest = text.partition(" ")
        variable = _VARIABLE.fullmatch(text)
        rule = _RULE.fullmatch(text)
        if variable:
            self._assign(variable, self._variables)
        elif keyword == "export":
            self._exported += rest.split()
        elif keyword in ("include", "-include") and depth < DEEPEST_NESTING:
            for file in filter(None, map(self._folder.locate_file, self._expand(rest).split())):
                if file != place.path:
                    self.read(file, depth + 1)
        elif rule:
            return self._add_rules(rule, place)
        return []

    def _add_rules(self, written: re.Match[str], place: Location) -> list[_Rule]:
        rules = [self.rules.setdefault(name, _Rule()) for name in self._expand(written["targets"]).split()]
        variable = _VARIABLE.fullmatch(written["needs"].strip())
        for rule in rules:
            if variable:
                self._assign(variable, rule.variables)
            else:
                rule.needs += self._expand(written["needs"]).split()
            if written["recipe"]:
                rule.lines.append(located(written["recipe"], place))
        return rules

    def _assign(self, variable: re.Match[str], table: dict[str, str]) -> None:
        name = variable["name"]
        if variable["export"]:
            self._exported.append(name)
        if variable["kind"] == "?":
            table.setdefault(name, variable["value"])
        elif variable["kind"] == "+":
            table[name] = f"{self._variables.get(name, '')} {variable['value']}"
        elif variable["kind"] == "!":
            table[name] = HOLE
        elif variable["kind"]:
            table[name] = self._expand(variable["value"]).replace("$", "$$")
        else:
            table[name] = variable["value"]

    def _expand(self, text: str, depth: int = 0) -> str:
        def replace(reference: re.Match[str]) -> str:
            name = reference["round"] or reference["curly"] or reference["one"] or ""
            self._expansions_left -= 1
            if name == "$":
                return "$"
            if name == "shell pwd":
                return self._folder.path
            if " " in name or depth > DEEPEST_NESTING or self._expansions_left < 0:
                return HOLE
            return self._expand(self._overrides.get(name, self._variables.get(name, "")), depth + 1)

        expanded = _REFERENCE.sub(replace, text)
        if len(expanded) > LONGEST_VALUE:
            return HOLE
        return expanded


def _join_lines(file: str, text: str) -> Iterator[Text]:
    """Yield each line, joined with those that continue it."""
    parts: list[str] = []
    for number, line in enumerate(text.split("\n"), start=1):
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            yield located(" ".join(parts), Location(file, number - len(parts) + 1))
            parts = []
