"""Changes that turn a test red although it runs none of the changed lines. Plain pytest shows that each one does.

Each case has a package of its own, which its texts call `PKG`. The change is to the package's module `a`.
"""

import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass

from support.recorded import RecordedProject


@dataclass(frozen=True)
class Case:
    # The two versions of the module. None stands for no file.
    before: str | None
    after: str | None
    # The statements of the test, and those of the module `b` and of the package.
    test: str = "import PKG.a, PKG.b"
    b: str = ""
    init: str | None = ""


PLAIN_INIT = "class A:\n def __init__(self, x): self.x = x"
WIDER_INIT = "class A:\n def __init__(self, x, y): self.x = x"
OPTIONAL_IMPORT = "try:\n {}\nexcept ImportError:\n return\nassert False"
REGISTRY = "NAMES = []\ndef override(f): NAMES.append(f)\n"
CASES = {
    "attribute_at_import": Case("X = 1", "", b="from PKG import a\nY = a.X"),
    "default_at_import": Case("X = 1", "", b="from PKG import a\ndef g(x=a.X): return x"),
    "through_a_star": Case("X = 1", "", b="from PKG import X", init="from .a import *"),
    "still_exported": Case("__all__ = ['X']\nX = 1", "__all__ = ['X']", init="from .a import *"),
    "no_union": Case("import os\ndef g(x): return x", "import os\ndef g(x: os | None): return x"),
    "not_generic": Case("class B: pass\ndef g(x: B): return x", "class B: pass\ndef g(x: B[int]): return x"),
    "cycle": Case(
        "from PKG.b import X\ndef g(): return X",
        "from PKG.b import X, Y\ndef g(): return X + Y",
        test="import PKG.b",
        b="X = 1\nimport PKG.a\nY = 2",
    ),
    "cycle_through_the_package": Case(
        "import PKG.b",
        "import PKG.b\nfrom PKG import Y\ndef g(): return Y",
        b="import PKG",
        init="import PKG.a\nY = 1",
    ),
    "moved_in_a_cycle": Case("X = 1\nimport PKG.b", "import PKG.b\nX = 1", b="from PKG.a import X"),
    "submodule": Case(
        "import xml.dom.minidom\ndef f(): \n return xml.dom.minidom",
        "import xml\ndef f(): \n return xml.dom.minidom",
        test="from PKG import a; a.f()",
    ),
    "other_system": Case("", "import winreg"),
    "autospec": Case(
        PLAIN_INIT, WIDER_INIT, "from unittest.mock import create_autospec as spec; from PKG.a import A; spec(A)(1)"
    ),
    "source": Case(
        "def f():\n return 1", "def f():\n return 2", "import inspect, PKG.a; assert '1' in inspect.getsource(PKG.a)"
    ),
    "computed_name": Case(
        "A2_LIMIT = 1",
        "A2_LIMIT = 2",
        "from PKG.b import find; assert getattr(find('a'), 'A2' + '_LIMIT') == 1",
        b="import importlib\ndef find(name):\n return importlib.import_module('PKG.' + name)",
    ),
    "eval": Case("X = 1", "X = 2", "from PKG import a; assert eval('a.X + 0') == 1"),
    "namespace_package": Case(None, "g = 1", OPTIONAL_IMPORT.format("from PKG.a import g"), init=None),
    "new_export": Case("", "import json", OPTIONAL_IMPORT.format("from PKG.a import json; str(json)")),
    "computed_import": Case(None, "", OPTIONAL_IMPORT.format("__import__('PKG.' + chr(97))")),
    "found_only": Case("", None, "import importlib.util; assert importlib.util.find_spec('PKG.a')"),
    "own_decorator": Case(REGISTRY, REGISTRY + "@override\ndef f(): return 1", "from PKG import a; assert not a.NAMES"),
    "template": Case("def f(): '{n}'\nf.__doc__.format(n=1)", "def f(): '{m}'\nf.__doc__.format(n=1)"),
}


def write_package(project, name, files):
    for module, text in files.items():
        file = project.root / name / f"{module}.py"
        file.unlink(missing_ok=True)
        if text is not None:
            project.write(file, text.replace("PKG", name))


def test_each_job_that_turns_red_is_chosen(tmp_path):
    project = RecordedProject(tmp_path)
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"
    for name, case in CASES.items():
        write_package(project, f"with_{name}", {"a": case.before, "b": case.b, "__init__": case.init})
        body = textwrap.indent(case.test.replace("PKG", f"with_{name}"), "    ")
        project.write(f"tests/test_{name}.py", f"def test_it():\n{body}")
    project.lane(cards=1)
    project.commit()
    project.record()
    assert project.reasons() == {}

    for name, case in CASES.items():
        write_package(project, f"with_{name}", {"a": case.after})
    command = [sys.executable, "-m", "pytest", "--tb=no", "-rf"]
    plain = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)
    assert set(re.findall(r"FAILED tests/test_(\w+)\.py", plain.stdout)) == set(CASES)
    reasons = project.reasons()
    assert set(reasons) == set(CASES)
    # No case may be chosen for another's change.
    assert [name for name, reason in reasons.items() if f"with_{name}/" not in reason] == []
