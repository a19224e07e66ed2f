"""A project that is vllm-ascend itself, and what it says of itself without being built."""

import ast
import shutil
from collections.abc import Mapping
from dataclasses import dataclass

from cardlane.config import Project, read_text
from cardlane.errors import UsageError
from cardlane.git import Repository
from cardlane.python_source import parse_python
from cardlane.pythons.pins import exact_pin

PACKAGE = "vllm_ascend"
VLLM_PIN_FILE = ".github/vllm-release-tag.commit"
PLATFORM_GROUP = "vllm.platform_plugins"


@dataclass(frozen=True)
class Checkout:
    project: Project

    @property
    def vllm(self) -> str | None:
        file = self.project.root / VLLM_PIN_FILE
        return read_text(file).strip().removeprefix("v") if file.is_file() else None

    @property
    def transformers(self) -> str | None:
        return exact_pin(self.project, "transformers")

    def version(self) -> str:
        """For the reports. It names the commit, and says whether the package differs from it."""
        repository = Repository(self.project.root)
        if not shutil.which("git") or (head := repository.attempt("rev-parse", "--short=10", "HEAD")).returncode:
            return "0+checkout"
        is_changed = repository.output("--no-optional-locks", "status", "--porcelain", "--", PACKAGE)
        return f"0+checkout.g{head.stdout.decode().strip()}{'.dirty' if is_changed else ''}"

    def entry_points(self) -> Mapping[str, list[str]]:
        """By group. vLLM finds its platform and its plugins through them."""
        declared = self.project.pyproject.get("project", {}).get("entry-points", {})
        groups = {group: [f"{name} = {to}" for name, to in named.items()] for group, named in declared.items()}
        if PLATFORM_GROUP not in (groups := groups or self._in_setup_script()):
            raise UsageError(
                f"{self.project.root} holds {PACKAGE}, and declares no entry point in {PLATFORM_GROUP}.",
                "cardlane reads them from pyproject.toml, or from a literal `entry_points=` in setup.py.",
            )
        return groups

    def _in_setup_script(self) -> dict[str, list[str]]:
        """Read and not run, because the script asks npu-smi for the chip."""
        if not (script := self.project.root / "setup.py").is_file():
            return {}
        try:
            nodes = ast.walk(parse_python(script.read_bytes()))
            values = [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "entry_points"]
            return dict(ast.literal_eval(values[0])) if values else {}
        except (SyntaxError, ValueError, TypeError) as error:
            raise UsageError(f"The entry points in {script} can't be read without running it: {error}") from None


def checkout_of(project: Project) -> Checkout | None:
    return Checkout(project) if (project.root / PACKAGE / "__init__.py").is_file() else None
