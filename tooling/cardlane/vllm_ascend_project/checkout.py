"""Read the version, the pins and the entry points of a checkout of vllm-ascend, without building it."""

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
UPSTREAM_PACKAGE = "vllm"
VLLM_PIN_FILE = ".github/vllm-release-tag.commit"
PLATFORM_GROUP = "vllm.platform_plugins"
BASE_VERSION = "0+checkout"


@dataclass(frozen=True)
class Checkout:
    project: Project

    @property
    def vllm(self) -> str | None:
        """The release of vLLM that the checkout is written for."""
        file = self.project.root / VLLM_PIN_FILE
        if not file.is_file():
            return None
        return read_text(file).strip().removeprefix("v")

    @property
    def transformers(self) -> str | None:
        """The release of transformers that the checkout pins."""
        return exact_pin(self.project, "transformers")

    def version(self) -> str:
        """Return a version for the reports. It names the commit, and says whether the package differs from it."""
        if not shutil.which("git"):
            return BASE_VERSION
        repository = Repository(self.project.root)
        head = repository.attempt("rev-parse", "--short=10", "HEAD")
        if head.returncode != 0:
            return BASE_VERSION
        version = f"{BASE_VERSION}.g{head.stdout.decode().strip()}"
        if repository.output("--no-optional-locks", "status", "--porcelain", "--", PACKAGE):
            version += ".dirty"
        return version

    def entry_points(self) -> Mapping[str, list[str]]:
        """Return the entry points by their group. vLLM finds its platform and its plugins through them."""
        groups = self._entry_points_in_pyproject() or self._entry_points_in_setup_script()
        if PLATFORM_GROUP not in groups:
            raise UsageError(
                f"{self.project.root} contains {PACKAGE}, but declares no entry point in {PLATFORM_GROUP}.",
                "cardlane reads entry points from pyproject.toml, or from a literal `entry_points=` in setup.py.",
            )
        return groups

    def _entry_points_in_pyproject(self) -> dict[str, list[str]]:
        declared = self.project.pyproject.get("project", {}).get("entry-points", {})
        groups = {}
        for group, entries in declared.items():
            groups[group] = [f"{name} = {target}" for name, target in entries.items()]
        return groups

    def _entry_points_in_setup_script(self) -> dict[str, list[str]]:
        """Read the script and don't run it, because it asks npu-smi for the chip."""
        script = self.project.root / "setup.py"
        if not script.is_file():
            return {}
        try:
            for node in ast.walk(parse_python(script.read_bytes())):
                if isinstance(node, ast.keyword) and node.arg == "entry_points":
                    return dict(ast.literal_eval(node.value))
        except (SyntaxError, ValueError, TypeError) as error:
            raise UsageError(f"The entry points in {script} can't be read without running it: {error}") from None
        return {}


def find_checkout(project: Project) -> Checkout | None:
    """Return the project as a checkout of vllm-ascend, or None if it is another project."""
    if (project.root / PACKAGE / "__init__.py").is_file():
        return Checkout(project)
    return None
