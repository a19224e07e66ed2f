"""The noxfile that `init` writes passes the project's own lint. ruff is the real one."""

import subprocess

import nox.project
import pytest

from cardlane.adopt.init import noxfile_style
from cardlane.adopt.init.licence_header import find_usual_header
from cardlane.adopt.init.nox_file import make_noxfile
from cardlane.errors import HostError
from cardlane.quality.ruff.client import find_ruff
from support.adopting import make_inventory
from support.quality import block

SOURCE = "cardlane @ git+https://git.example/a-group-with-a-very-long-name/cardlane@" + "0" * 40
LICENCE = "# Copyright 2025 Somebody\n# SPDX-License-Identifier: MIT\n"
STRICT_RUFF = """
    preview = true
    line-length = 79
    format.quote-style = "single"
    lint.select = ["ALL"]
    lint.ignore = ["COM", "Q", "D203", "D213"]
    lint.isort = { lines-after-imports = 2, required-imports = ["from __future__ import annotations"] }
"""


@pytest.fixture
def write_noxfile(repo, monkeypatch):
    monkeypatch.setenv("PATH", repo.env["PATH"])

    def write(files, old_text=""):
        inventory = make_inventory(repo.root, files=files)
        file = repo.write("noxfile.py", make_noxfile(inventory, old_text, SOURCE))
        assert nox.project.load_toml(file)["dependencies"][1].replace(" ", "") == SOURCE.replace(" ", "")
        return inventory.project

    return write


def require_ruff_to_accept(project):
    for command in (["check"], ["format", "--diff"]):
        words = [find_ruff(project), *command, "--no-cache", "noxfile.py"]
        process = subprocess.run(words, cwd=project.root, capture_output=True, text=True, check=False)
        assert process.returncode == 0, process.stdout


def test_a_new_file_passes_all_of_ruffs_rules(repo, write_noxfile):
    require_ruff_to_accept(write_noxfile({"ruff.toml": STRICT_RUFF, "a.py": f"#!/usr/bin/python\n{LICENCE}"}))
    assert repo.read("noxfile.py").startswith(LICENCE)
    assert "noqa" not in repo.read("noxfile.py")


def test_an_old_file_keeps_its_licence_on_top_and_its_indent(repo, write_noxfile):
    code = '\n"""Ours."""\n\n\ndef ours():\n\tpass\n'
    config = "format.indent-style = 'tab'\nlint.select = ['PLC0415', 'RUF100']"
    require_ruff_to_accept(write_noxfile({"ruff.toml": config}, LICENCE + code))
    assert repo.read("noxfile.py").startswith(LICENCE)
    assert code in repo.read("noxfile.py")


def test_the_settings_of_isort_and_flake8_are_followed(repo, write_noxfile):
    settings = """
        [isort]
        profile = attrs
        add_imports = from __future__ import annotations
        import_heading_thirdparty = Third party
        [flake8]
        max-line-length = 100
    """
    expected_end = block('''
        # ///
        """The sessions that pyproject.toml describes."""

        from __future__ import annotations

        # Third party
        from cardlane.sessions import register


        register()
    ''')
    write_noxfile({"setup.cfg": settings})
    assert repo.read("noxfile.py").endswith(expected_end)
    (long_line,) = [line for line in repo.read("noxfile.py").splitlines() if len(line) > 100]
    assert len(long_line.split()) == 2


def test_a_ruff_that_cannot_be_installed_does_not_stop_init(write_noxfile, monkeypatch, capsys):
    def fail(project):
        raise HostError("no network")

    monkeypatch.setattr(noxfile_style, "SafeFixer", fail)
    write_noxfile({"ruff.toml": ""})
    assert "ruff could not check the new noxfile.py" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("texts", "header"),
    [
        ([LICENCE, f"{LICENCE}# ruff: noqa\nx = 1", "# Copyright Other\n", "x = 1", "", ""], LICENCE),
        ([LICENCE, "x = 1"], ""),
        (["# Only a remark.\n"], ""),
        ([], ""),
    ],
)
def test_the_header_is_the_one_that_most_files_have(texts, header):
    assert find_usual_header(texts) == header
