"""`batch verify`, in real repositories with the real ruff."""

import pytest

from support.batches import CONFIG, FILES, run_plain_ruff, verify
from support.quality import block


@pytest.fixture(autouse=True)
def start(repo):
    return repo.commit("start", FILES)


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("old/a/worker.py", "sizes, 1)", "sizes, 2)"),
        ("old/a/worker.py", "        zlib.finish()", "    zlib.finish()"),
        ("old/a/worker.py", "import abc", "import abc, re"),
        ("old/top.py", "x", "("),
    ],
)
def test_a_hand_edit_in_a_batch_is_found_on_its_line(repo, cardlane, start, path, old, new):
    cardlane("batch", "apply", "old").expect(0)
    repo.git("reset", "--quiet", "--soft", start)
    converted = repo.read(path)
    edited_line = converted[: converted.index(old)].count("\n") + 1
    repo.commit(files={path: converted.replace(old, new)})

    (finding,) = verify(cardlane, "HEAD", 1)

    assert (finding["rule"], finding["path"], finding["line"]) == ("hand-edit", path, edited_line)


def test_an_import_that_a_plain_ruff_drops_is_found(repo, cardlane):
    repo.write("pyproject.toml", CONFIG.replace("old/**", "old/b"))
    run_plain_ruff(repo, "--fix-only")
    repo.commit()
    cardlane("batch", "verify", "HEAD").expect(1, "drops the protected import of torch_npu from worker, line 6")


def test_fixes_alone_that_were_made_by_other_means_pass(repo, cardlane):
    with_unused_import = block("""
        import os
        x=4
    """)
    repo.commit(files={"vendor/lib.py": with_unused_import})
    repo.commit(files={"vendor/lib.py": "x=4  # a comment is no syntax\n"})
    assert verify(cardlane, "HEAD", 0) == []


def test_a_longer_exclude_list_gets_a_warning(repo, cardlane):
    repo.commit(files={"new.py": ""})
    repo.commit(files={"pyproject.toml": CONFIG.replace('"vendor"', '"vendor", "new.py"')})
    cardlane("batch", "verify", "HEAD").expect(0, "warning: changed-settings excludes new.py")


def test_changes_that_ruff_never_makes_are_found(repo, cardlane):
    more_settings = block("""
        lint.ignore = ["F821"]
        [project]
        name = "x"
    """)
    repo.git("mv", "old/b/two.py", "old/b/renamed.py")
    repo.git("rm", "--quiet", "vendor/lib.py")
    (repo.root / "old/top.py").chmod(0o755)
    repo.commit(files={"run.sh": "false\n", "new.py": "", "pyproject.toml": CONFIG + more_settings})

    findings = verify(cardlane, "HEAD", 1)

    reported = {(finding["path"], finding["severity"], finding["message"].split(",")[0]) for finding in findings}
    assert reported == {
        ("old/b/renamed.py", "error", "is renamed from old/b/two.py"),
        ("vendor/lib.py", "error", "is deleted"),
        ("new.py", "error", "is added"),
        ("old/top.py", "error", "changes its mode"),
        ("run.sh", "error", "is changed"),
        ("pyproject.toml", "error", "changes settings other than ruff's"),
        ("pyproject.toml", "warning", "changes ruff's settings beyond its exclude lists"),
    }
