"""`init` adds to files as people write them, and loses nothing."""

import codecs
import functools
from pathlib import Path

import nox.project
import pytest
import tomlkit
import yaml

from cardlane.adopt.init.edits import Edit, apply_edits, make_edit
from cardlane.adopt.init.hooks import add_hooks
from cardlane.adopt.init.nox_file import add_sessions
from cardlane.adopt.init.ruff_protection import add_protected_imports
from cardlane.config import load_project
from cardlane.errors import UsageError
from cardlane.pythons.requirements import ruff_config
from support.quality import block
from support.workspace import REPOSITORY

SOURCE = "cardlane @ git+https://git.example/cardlane@v1"
PROTECTED = ["torch_npu", "vllm_ascend.patch"]
HOOK = "{repo: local, hooks: []}"


@pytest.mark.parametrize(
    "text",
    # The exact line breaks matter here, including the lack of a last one.
    [
        "",
        "# 说明",
        "repos:",
        "repos: []  # 说明\nfail_fast: true\n",
        f"repos: [{HOOK}]  # 说明\n",
        f"repos:  # 说明\n# why\n- {HOOK}\n",
        f"---\nci: {{}}\nrepos:\n\n    -   {HOOK}",
        f'{{"repos": [{HOOK}]}}',
    ],
)
def test_hooks_come_first_in_any_layout(text):
    edited = add_hooks(Path("hooks"), text, ["check"], SOURCE)
    ours, *theirs = yaml.safe_load(edited)["repos"]
    assert [hook["additional_dependencies"] for hook in ours["hooks"]] == [[SOURCE]]
    assert theirs == ((yaml.safe_load(text) or {}).get("repos") or [])
    assert edited.count("# 说明") == text.count("# 说明")


def test_hooks_follow_the_layout_and_the_yaml_lint_of_the_config():
    text = block("""
        repos:
        -   repo: https://git.example/yamllint
            hooks:
            -   id: yamllint
    """)
    edited = add_hooks(Path("hooks"), text, ["check"], SOURCE)
    assert edited.startswith("repos:\n-   repo: local\n    hooks:\n    -   id: cardlane-check\n        name:")
    assert f'        additional_dependencies:\n        -   "{SOURCE.replace(" ", "")}"\n' in edited


def test_the_hooks_are_those_that_this_repository_offers():
    written = yaml.safe_load(add_hooks(Path("hooks"), "", ["format", "lint", "check"], SOURCE))["repos"][0]["hooks"]
    offered = {hook["id"]: hook for hook in yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())}
    for hook in written:
        assert {**hook, "description": ""} == {
            **offered[hook["id"]],
            "description": "",
            "additional_dependencies": [SOURCE],
        }


@pytest.mark.parametrize(
    ("text", "own"),
    [
        ("", []),
        (
            """
            [tool.ruff]
            lint.select = ['F']  # 说明
            [tool.other]
            x = nan""",
            [],
        ),
        (
            """
            [tool.ruff]
            lint = { select = ['F'] }  # 说明
            """,
            [],
        ),
        (
            """
            [tool.ruff.lint.pyflakes]  # 说明
            extend-generics = []

            [project]
            name = 'a'
            """,
            [],
        ),
        (
            """
            [tool.ruff.lint]
            pyflakes.allowed-unused-imports = [
              'a',  # 说明
            ]
            """,
            ["a"],
        ),
        (
            """
            [tool.ruff]
            extend = 'base.toml'
            """,
            ["inherited"],
        ),
    ],
)
def test_ruffs_config_gains_the_protected_imports(tmp_path, text, own):
    text = block(text)
    (tmp_path / "base.toml").write_text("lint.pyflakes.allowed-unused-imports = ['inherited']")
    (tmp_path / "pyproject.toml").write_text(text, encoding="utf-8")
    project = load_project(tmp_path)
    edited = add_protected_imports(project, ruff_config(project), text)
    assert tomlkit.parse(edited)["tool"]["ruff"]["lint"]["pyflakes"]["allowed-unused-imports"] == [*own, *PROTECTED]
    assert edited.count("# 说明") == text.count("# 说明")


@pytest.mark.parametrize(("pin", "has_the_key"), [("ruff==0.6.5", False), ("ruff<0.12", True)])
def test_an_old_ruff_draws_a_warning_and_no_key_that_it_would_refuse(tmp_path, capsys, pin, has_the_key):
    (tmp_path / "requirements.txt").write_text(pin)
    project = load_project(tmp_path)
    assert bool(add_protected_imports(project, ruff_config(project), "")) is has_the_key
    assert f"{pin} can't be told" in capsys.readouterr().err


def test_a_noxfile_keeps_its_first_lines():
    text = block("""
        #!/usr/bin/env python
        import nox
    """)
    assert add_sessions(Path("noxfile.py"), text, SOURCE).startswith("#!/usr/bin/env python\n# ")


def test_a_noxfile_keeps_its_own_script_block():
    text = block("""
        # /// script
        # dependencies = ['nox', 'pyyaml']  # why
        # ///
        import nox
    """)
    expected_start = block(f"""
        # /// script
        # dependencies = ['nox', 'pyyaml', "{SOURCE}"]  # why
        # ///
    """)
    assert add_sessions(Path("noxfile.py"), text, SOURCE).startswith(expected_start)


def test_a_broken_noxfile_is_refused():
    with pytest.raises(UsageError, match="not valid Python"):
        add_sessions(Path("noxfile.py"), "def", SOURCE)


@pytest.mark.parametrize("saved", [b"", b"import nox", b"# coding: utf-8\r\nimport nox\r\n"])
def test_nox_finds_the_source_however_the_noxfile_was_saved(tmp_path, saved):
    file = tmp_path / "noxfile.py"
    file.write_bytes(saved)
    with apply_edits([make_edit(file, functools.partial(add_sessions, file, requirement=SOURCE))]):
        assert nox.project.load_toml(file)["dependencies"] == ["nox", SOURCE]


def test_each_line_keeps_its_end_and_the_file_its_mark(tmp_path):
    file = tmp_path / "a"
    file.write_bytes(codecs.BOM_UTF8 + b"a\r\nb\nc")
    edit = make_edit(file, lambda text: text.replace("b", "new\nb") + "\nd\n")
    assert edit.after == codecs.BOM_UTF8 + b"a\r\nnew\r\nb\nc\r\nd\r\n"


def test_a_failure_puts_every_file_back(tmp_path):
    real = tmp_path / "real"
    real.write_bytes(b"old")
    real.chmod(0o750)
    link = tmp_path / "link"
    link.symlink_to(real)
    edits = [Edit(link, b"old", b"new"), Edit(tmp_path / "added", None, b"new")]
    with pytest.raises(FileNotFoundError), apply_edits([*edits, Edit(tmp_path / "no/folder", None, b"")]):
        pass
    assert (sorted(tmp_path.iterdir()), real.read_bytes()) == ([link, real], b"old")
    with apply_edits(edits):
        pass
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (True, b"new", 0o750)
