"""`stale-skip`, `broken-skip` and `stale-guard`."""

import datetime

import pytest

from support.checking import WORKFLOW, assert_marked, checked, found, subjects

SKIPPED = """\
import pytest

@pytest.mark.skip(reason="fix me")
def test_a():
    pass
"""
REFORMATTED = """

import pytest

@pytest.mark.skip(
    reason='reworded',
)
def test_a():
    pass
"""


def commit_on(repo, day, files=()):
    """Make a commit this many days after 2020-01-01."""
    moment = datetime.datetime(2020, 1, 1, 12) + datetime.timedelta(days=day)
    repo.env["GIT_AUTHOR_DATE"] = f"{moment.isoformat()}Z"
    repo.env["GIT_COMMITTER_DATE"] = f"{moment.isoformat()}Z"
    repo.commit(files=files)


def test_which_skips_age(repo):
    sample = """
        import sys, unittest, pytest
        from pytest import mark

        later = pytest.mark.skip("later")
        @mark.skip  # <- test_bare
        def test_bare(): pass
        @later  # <- test_named
        def test_named(): pass
        @pytest.mark.skipif(True, reason="fix me")  # <- more than 14 days
        def test_true(): pass
        def test_call():
            pytest.skip("fix me")  # <- test_call
        @pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.skip)])  # <- test_case[2]
        def test_case(n): pass
        @unittest.skip("fix me")  # <- TestAll
        class TestAll(unittest.TestCase):
            def test_it(self): pass
        @pytest.mark.skip("until 2020-01-20")  # <- only until 2020-01-20
        def test_expired(): pass

        @pytest.mark.skip("new driver, until 2020-01-31")
        def test_last_day(): pass
        @pytest.mark.skip("Permanent: shows a wrong use")
        def test_stays(): pass
        @pytest.mark.skip("local test only")
        def test_for_people(): pass
        @pytest.mark.skip("permanently broken, needs a manual fix")  # <- `permanent`
        def test_similar_words(): pass
        @pytest.mark.skipif(sys.platform == "win32", reason="no cards")
        def test_conditional(): pass
        def test_in_a_branch():
            if sys.platform == "win32":
                pytest.skip("no cards")
        def test_after_a_return():
            if sys.platform == "linux":
                return
            pytest.skip("no cards")
    """
    skipped_module = """
        import pytest

        pytestmark = [pytest.mark.skip]  # <- test_b.py
        def test_b(): pass
    """
    files = {"tests/test_a.py": sample, "tests/test_b.py": skipped_module}
    commit_on(repo, 0, files)
    commit_on(repo, 30)
    assert_marked(repo, "stale-skip", files)


def test_the_age_counts_to_heads_date_and_only_warns(repo, cardlane):
    commit_on(repo, 0)
    commit_on(repo, 10, {"tests/test_a.py": SKIPPED})
    commit_on(repo, 24)
    assert found(repo, "stale-skip") == []
    commit_on(repo, 25)
    cardlane("check").expect(0, "tests/test_a.py:3: warning: stale-skip", "0 errors, 1 warning")
    cardlane("check", "--strict").expect(1)
    repo.configure("check", skip_days=15)
    assert found(repo, "stale-skip") == []


@pytest.mark.parametrize("is_committed", [True, False])
@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("tests/moved/test_b.py", SKIPPED),
        ("tests/test_a.py", REFORMATTED),
        ("tests/test_a.py", SKIPPED.replace("test_a", "test_renamed")),
    ],
    ids=["moved", "reformatted", "renamed"],
)
def test_moving_reformatting_and_renaming_keep_the_age(repo, path, text, is_committed):
    commit_on(repo, 0, {"tests/test_a.py": SKIPPED})
    commit_on(repo, 30)
    (repo.root / "tests/test_a.py").unlink()
    repo.write(path, text)
    if is_committed:
        commit_on(repo, 31)
    assert [finding.path for finding in found(repo, "stale-skip")] == [path]


def test_a_new_or_interrupted_skip_is_young(repo):
    commit_on(repo, 0, {"tests/test_a.py": SKIPPED, "tests/test_b.py": SKIPPED})
    commit_on(repo, 20, {"tests/test_a.py": "def test_a(:"})
    commit_on(repo, 30, {"tests/test_a.py": SKIPPED})
    repo.write("tests/test_copy.py", SKIPPED)
    assert [finding.path for finding in found(repo, "stale-skip")] == ["tests/test_b.py"]


def test_a_lanes_skip_ages_too(repo):
    repo.lane(skip={"**/test_a.py": "fix me"})
    commit_on(repo, 0, {"tests/test_a.py": "", "tests/test_b.py": ""})
    repo.lane("other", skip={"**/test_b.py": "fix me"})
    commit_on(repo, 30)
    assert [(finding.path, finding.line) for finding in found(repo, "stale-skip")] == [("pyproject.toml", 4)]


def test_a_shallow_clone_says_that_ages_are_unknown(repo, cardlane, tmp_path):
    assert "since git has no commit" in checked(repo, {"tests/test_a.py": SKIPPED}).unknown[0]
    commit_on(repo, 0)
    commit_on(repo, 30)
    repo.git("clone", "--quiet", "--depth=1", repo.root.as_uri(), tmp_path / "shallow")
    cardlane("check", "--strict", cwd=tmp_path / "shallow").expect(0, "This clone is shallow", "0 warnings")


def test_skips_that_cant_work(repo):
    sample = """
        import sys, pytest

        pytest.skip("whole file")  # <- allow_module_level
        pytest.skip("whole file", allow_module_level=True)
        pytest_mark = pytest.mark.skip  # <- pytestmark
        pytestmark = [pytest.skip("x")]  # <- stops the collection
        def is_old(): pass

        @pytest.skip("fix me")  # <- Use `pytest.mark.skip`
        def test_call(): pass
        @pytest.mark.skipIf(True, reason="x")  # <- doesn't know
        def test_misspelt(): pass
        @pytest.mark.skip(sys.platform == "win32", reason="x")  # <- doesn't take
        def test_condition(): pass
        @pytest.mark.skipif("fix me later")  # <- a reason in place of a condition
        def test_reason(): pass
        @pytest.mark.skipif(is_old, reason="x")  # <- Call the function
        def test_function(): pass
        @pytest.mark.skipif(sys.platform == "win32")  # <- reason=
        def test_no_reason(): pass
        def test_statement():
            pytest.mark.skip("x")  # <- skips nothing
        @pytest.mark.skip  # <- isn't collected
        def run_model(): pass
        @pytest.mark.skip  # <- isn't collected
        class Helper: pass

        @pytest.mark.skipif("sys.platform == 'win32'")
        @pytest.mark.skipif(is_old(), reason="x")
        class TestFine:
            @pytest.mark.skip("x")
            def test_it(self):
                pytest.skip("x")
    """
    assert_marked(repo, "broken-skip", {"tests/test_a.py": sample})


GUARDS = """
    import vllm
    from product.utils import torch_version_is, vllm_version_is

    OLD = "0.14.0"
    if vllm_version_is("0.15.0"):  # <- the project has 0.16.0, 0.17.0
        pass
    def work():
        old = vllm_version_is(OLD)  # <- vllm 0.14.0
        return vllm.__version__ != "0.9.1"  # <- vllm 0.9.1
    supported, coming = vllm_version_is("0.16.0"), vllm_version_is("0.18.0")
    unpinned = torch_version_is("1.0")
    assert not vllm_version_is("0.1.0")
"""
VERSIONS_IN_A_MATRIX = """
    jobs:
      a:
        strategy:
          matrix:
            vllm: [v0.16.0, v0.17.0, image-v0.15.0]
"""
VERSIONS_IN_THE_CONFIG = """
    [tool.cardlane.check]
    versions.vllm = ["0.16.0", "v0.17.0"]
"""


@pytest.mark.parametrize(
    "pins",
    [
        {WORKFLOW: VERSIONS_IN_A_MATRIX},
        {"Dockerfile": "ARG VLLM_TAG=v0.16.0", ".github/vllm-release-tag.commit": "v0.17.0"},
        {"pyproject.toml": VERSIONS_IN_THE_CONFIG, "Dockerfile": "vllm==0.15.0"},
    ],
    ids=["matrix", "files", "config"],
)
def test_guards_are_compared_with_the_projects_versions(repo, pins):
    assert_marked(repo, "stale-guard", pins | {"product/model.py": GUARDS})
    assert "which versions of torch" in checked(repo).unknown[0]


def test_a_lower_bound_supports_all_above_it(repo):
    files = {"requirements.txt": "vllm>=0.15.0,<0.18", "product/model.py": GUARDS}
    assert subjects(repo, "stale-guard", files) == ["vllm 0.14.0", "vllm 0.9.1"]
