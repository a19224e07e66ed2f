"""Read a CI job that runs the tests of many machines. Another job chooses its runner and its tests while CI runs.

Such a job gives no lane, because nothing in it names a test. The lanes from the project's folders get its settings.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cardlane.adopt.init.from_ci import programs, variables
from cardlane.adopt.init.from_ci.model import Reading
from cardlane.adopt.init.lanes import SCHEDULED_FOLDERS
from cardlane.checks.ci.job_model import CiJob
from cardlane.checks.ci.tracing.state import Call
from cardlane.checks.files import ProjectFiles
from cardlane.checks.values import HOLE, Location

NOT_IN_EVERY_STEP = "variables that differ between the steps that run tests"


@dataclass
class SharedJobs:
    """What all such jobs of a project have shown."""

    workflows: set[str] = field(default_factory=set)
    # The calls that start the tests.
    test_calls: list[Call] = field(default_factory=list)
    # The commands that add or remove packages, by their place.
    installs: dict[Location, str] = field(default_factory=dict)

    def add(self, job: CiJob, calls: Sequence[Call], files: ProjectFiles) -> None:
        """Take in an NPU job, if it is of this kind. `calls` are the programs that its steps start themselves."""
        if not job.labels or any(label != HOLE for label in job.labels):
            return
        # A job for nightly tests has settings of its own, which mustn't reach the tests of a change.
        if job.is_scheduled or any(word in job.file for word in SCHEDULED_FOLDERS):
            return
        test_calls = [call for call in calls if _runs_chosen_tests(call, files)]
        if not test_calls:
            return
        self.workflows.add(job.file)
        self.test_calls += test_calls
        for call in calls:
            if call.program in programs.INSTALLERS and not {"install", "uninstall"}.isdisjoint(call.words):
                self.installs[call.place] = programs.show_command(call)
        for call in test_calls:
            self._add_installs_of_script(call, files)

    def _add_installs_of_script(self, call: Call, files: ProjectFiles) -> None:
        """Read the script as text, because its branches depend on the tests that it gets."""
        if not call.script:
            return
        for number, line in enumerate(files.text(call.script).splitlines(), start=1):
            words = line.split()
            if words and words[0] in programs.INSTALLERS:
                self.installs[Location(call.script, number)] = " ".join(words)

    def choose_env(self, reading: Reading) -> dict[str, str]:
        """Return the variables that all the calls share, and record the others in `reading`."""
        envs = [variables.choose_env(call, ".", reading) for call in self.test_calls]
        shared = {}
        for env in envs:
            for name, value in env.items():
                if all(other.get(name) == value for other in envs):
                    shared[name] = value
                else:
                    reading.leave_out(name, NOT_IN_EVERY_STEP)
        return shared


def _runs_chosen_tests(call: Call, files: ProjectFiles) -> bool:
    if not any(HOLE in word for word in call.words[1:]):
        return False
    if call.script:
        return "pytest" in files.text(call.script).split()
    return "pytest" in call.words and call.program not in programs.UTILITIES
