"""Turn the lanes of a project into jobs. No test is imported for this.

`discovery` finds test files as pytest would, `claims` decides which lane gets each of them, and `jobs` makes one job
for each file. `selection` and `tests_from` narrow the jobs to what the user asked for, and `shards` splits them between
hosts, going by `durations`. `patterns` matches paths and node ids, and `pytest_args` reads pytest's command line.

This package builds on `config`. `cli` hands its jobs to `scheduling` and `runner`; `checks`, `quality` and `adopt` ask
it which files belong to a lane.
"""

from cardlane.lanes.discovery import import_folders, require_settings_that_pytest_reads
from cardlane.lanes.jobs import Job, choose_lanes, jobs_of, set_aside_what_needs_a_card, unmatched_entries
from cardlane.lanes.ownership import owned_by_lanes
from cardlane.lanes.selection import narrow, split_pytest_args

__all__ = [
    "Job",
    "choose_lanes",
    "import_folders",
    "jobs_of",
    "narrow",
    "owned_by_lanes",
    "require_settings_that_pytest_reads",
    "set_aside_what_needs_a_card",
    "split_pytest_args",
    "unmatched_entries",
]
