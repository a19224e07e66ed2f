"""Turn the lanes of a project into jobs. No test is imported for this.

`discovery` finds test files as pytest would, `claims` decides which lane gets each of them, and `jobs` makes one job
for each file. `selection` and `tests_from` narrow the jobs to what the user asked for, `searches` has them look for the
tests that only pytest can find, and `shards` splits them between hosts, going by `durations`. `patterns` matches paths
and node ids. `collection_rules` knows which files pytest takes. It learns that from `pytest_settings`, `pytest_args`
and `pytest_call`. `variants` multiplies a lane's jobs, `commands` reads a lane's `command`, and `refusals` stops a job
that is set up wrongly, with the help of `scripts`. `names` reads the lanes and paths on a command line.
`needs` says what a lane needs of its Python. `ownership` and `unit_scope` tell the lanes' tests from the unit tests.

This package builds on `config`. `cli` hands its jobs to `scheduling` and `runner`; `checks`, `quality` and `adopt` ask
it which files belong to a lane.
"""

from cardlane.lanes.discovery import list_import_folders
from cardlane.lanes.jobs import Job, choose_lanes, list_unmatched_entries, make_jobs, set_aside_what_needs_a_card
from cardlane.lanes.ownership import list_owned_by_lanes
from cardlane.lanes.pytest_settings import require_settings_that_pytest_reads
from cardlane.lanes.selection import narrow_jobs, split_pytest_args

__all__ = [
    "Job",
    "choose_lanes",
    "list_import_folders",
    "list_owned_by_lanes",
    "list_unmatched_entries",
    "make_jobs",
    "narrow_jobs",
    "require_settings_that_pytest_reads",
    "set_aside_what_needs_a_card",
    "split_pytest_args",
]
