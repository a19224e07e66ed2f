"""A project whose jobs have run once with `--coverage`, to be changed and asked what `--since` chooses."""

import json
from pathlib import Path

from support.quick_runs import QuickWorkspace
from support.workspace import finish


class RecordedProject(QuickWorkspace):
    """Its record lies outside the project, and is made by real processes."""

    def __init__(self, folder):
        super().__init__(folder)
        self.record_folder = folder / "record"
        # This repository's own measuring would reach into the jobs as well.
        self.env = {name: value for name, value in self.env.items() if not name.startswith("COVERAGE_")}
        self.host()
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("config", "user.name", "Tester")
        self.git("config", "user.email", "tester@localhost")
        self.write(".gitignore", "__pycache__\n")

    def record(self, *words, status=0):
        finish(self.start("run", "--out", self.record_folder, "--coverage", *words)).expect(status)

    def replace(self, name, old, new):
        text = self.read(name)
        assert text.count(old) == 1, text
        (self.root / name).write_text(text.replace(old, new))

    def undo(self, commit):
        self.git("reset", "--quiet", "--hard", commit)
        self.git("clean", "--quiet", "--force", "-d")

    def plan(self, *words, since="HEAD", **options):
        selection = ["--since", since, "--coverage-from", self.record_folder]
        return self.cardlane("plan", "--cards=4", "--json", *selection, *words, **options)

    def reasons(self, *words, **options):
        """Return the reason of each chosen job, by the name of its file after `test_`."""
        jobs = json.loads(self.plan(*words, **options).expect(0).stdout)["jobs"]
        return {Path(job["target"]).stem.removeprefix("test_"): job["chosen_because"] for job in jobs}

    def git(self, *words, **options):
        return finish(self.start(*words, command=["git"], **options)).expect(0).stdout.strip()
