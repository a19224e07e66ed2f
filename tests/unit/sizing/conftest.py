import pytest

from cardlane.config import load_project
from cardlane.lanes import make_jobs
from cardlane.sizing import size_jobs


@pytest.fixture
def plan(space):
    """A function that writes some files, and returns the sized jobs of all lanes."""

    def make_plan(files):
        for name, text in files.items():
            space.write(name, text)
        project = load_project(space.root)
        return size_jobs(project, make_jobs(project, list(project.lanes.values())))

    return make_plan
