"""`cardlane lint` runs the static checks too, as a real process and with the real tools."""

from support.checking import WORKFLOW, found, workflow


def test_lint_runs_the_check_and_since_sees_what_a_deletion_breaks(repo):
    repo.commit(files={WORKFLOW: workflow("pytest tests/test_a.py tests/old"), "tests/test_a.py": "", "tests/b.py": ""})
    repo.git("rm", "--quiet", "tests/test_a.py")
    assert len(found(repo, "missing-target")) == 2
    repo.cardlane("lint", "--since", "HEAD").expect(1, "`tests/test_a.py` doesn't exist", "cardlane check failed (1)")
