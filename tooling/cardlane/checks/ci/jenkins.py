"""Read the `sh` steps of a Jenkinsfile, with the agent, variables and folder of the blocks around them.

Groovy isn't evaluated. Each stage is a job.
"""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from cardlane.checks.ci.job_model import CiJob, CiStep
from cardlane.checks.ci.workflows import Step
from cardlane.checks.files import join_path
from cardlane.checks.values import HOLE, Location, located

_TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?(?:\*/|\Z)
      | (?P<quote>'''|\"\"\"|'|")(?P<text>(?:\\.|[^\\])*?)(?:(?P=quote)|\Z)
      | (?P<brace>[{}])
      | (?P<word>\w+)""",
    re.VERBOSE | re.DOTALL,
)
# The blocks that only describe the stage or the pipeline around them.
_SETTING_BLOCKS = ("agent", "docker", "environment", "options")
_GROOVY_VALUE = re.compile(r"(?<!\\)\$\{(?:env\.(\w+)|[^}]*[.(][^}]*)\}")


@dataclass
class _Scope:
    stage: str = "pipeline"
    labels: tuple[str, ...] = ()
    image: str = ""
    options: str = ""
    folder: str = "."
    env: dict[str, str] = field(default_factory=dict)


def read_jenkinsfile(path: str, text: str) -> Iterator[CiJob]:
    """Yield a job for each stage that has `sh` steps."""
    reader = _Reader(path)
    line = 1
    position = 0
    for token in _TOKEN.finditer(text):
        line += text.count("\n", position, token.start())
        position = token.start()
        reader.read(token, line)
    yield from reader.jobs.values()


class _Reader:
    def __init__(self, path: str) -> None:
        self._path = path
        self.jobs: dict[tuple[str, tuple[str, ...]], CiJob] = {}
        # The name of each open block, and its scope.
        self._blocks = [("", _Scope())]
        # The words and the strings since the last step or brace.
        self._words: list[str] = []
        self._strings: list[str] = []

    def read(self, token: re.Match[str], line: int) -> None:
        if token["word"]:
            self._words.append(token["word"])
        elif token["quote"]:
            self._read_string(token["text"], token["quote"], line)
        elif token["brace"]:
            if token["brace"] == "{":
                self._open_block()
            elif len(self._blocks) > 1:
                self._blocks.pop()
            self._words = []
            self._strings = []

    def _open_block(self) -> None:
        scope = self._blocks[-1][1]
        name = "".join(self._words[-1:])
        if name == "node" and not self._strings:
            name = "agent"
        if name not in _SETTING_BLOCKS:
            scope = dataclasses.replace(scope, env=dict(scope.env))
        argument = "".join(self._strings[-1:])
        if name == "stage":
            scope.stage = argument
        elif name == "node":
            scope.labels = _split_labels(argument)
        elif name == "dir":
            scope.folder = join_path(scope.folder, argument or HOLE)
        elif name == "withEnv":
            for setting in self._strings:
                variable, _, value = setting.partition("=")
                scope.env[variable] = re.sub(r"\$\{?\w+\}?", HOLE, value)
        elif name == "inside":
            scope.options = argument
        self._blocks.append((name, scope))

    def _read_string(self, text: str, quote: str, line: int) -> None:
        block, scope = self._blocks[-1]
        if quote.startswith('"'):
            text = _GROOVY_VALUE.sub(_spell_for_shell, text)
        text = re.sub(r"\\([\\$])", r"\1", text)
        key = "".join(self._words[-1:])
        if key in ("sh", "script"):
            self._add_step(scope, text, line)
        elif block == "environment" and key:
            scope.env[key] = re.sub(r"\$\{?\w+\}?", HOLE, text)
            if key == "credentials":
                del scope.env[key]
        elif key == "label" and block in _SETTING_BLOCKS:
            scope.labels = _split_labels(text)
        elif key in ("image", "docker"):
            scope.image = text
        elif key == "args":
            scope.options = text
        else:
            self._strings.append(text)
            return
        self._words = []
        self._strings = []

    def _add_step(self, scope: _Scope, script: str, line: int) -> None:
        new_job = CiJob(scope.stage, self._path, scope.labels, scope.image, scope.options)
        job = self.jobs.setdefault((scope.stage, scope.labels), new_job)
        step = Step(located(script, Location(self._path, line)), folder=scope.folder, env=dict(scope.env))
        job.steps.append(CiStep(step))


def _split_labels(expression: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\s&|()]+", expression))


def _spell_for_shell(value: re.Match[str]) -> str:
    """Turn `${env.NAME}` into the shell's variable. Any other value of Groovy is unknown."""
    if value[1]:
        return f"${{{value[1]}}}"
    return HOLE
