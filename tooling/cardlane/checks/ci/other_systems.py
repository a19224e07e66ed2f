"""Find the jobs of the CI systems other than GitHub."""

import posixpath
import re
from collections.abc import Iterator

from cardlane.checks.ci.buildkite import read_buildkite
from cardlane.checks.ci.gitlab import read_gitlab
from cardlane.checks.ci.jenkins import read_jenkinsfile
from cardlane.checks.ci.job_model import CiJob
from cardlane.checks.documents import Documents
from cardlane.checks.files import ProjectFiles

_BUILDKITE_FILE = re.compile(r"\.buildkite/.*\.ya?ml")
_JENKINS_FILE = re.compile(r"jenkinsfile.*|.*\.jenkinsfile", re.IGNORECASE)


def read_other_systems(files: ProjectFiles, documents: Documents) -> Iterator[CiJob]:
    """Yield the jobs in the project's files for these systems."""
    yield from read_gitlab(files, documents)
    for path in sorted(files.files):
        if _BUILDKITE_FILE.fullmatch(path):
            yield from read_buildkite(path, documents)
        elif _JENKINS_FILE.fullmatch(posixpath.basename(path)):
            yield from read_jenkinsfile(path, files.text(path))
