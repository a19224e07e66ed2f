"""From lanes to jobs: which files each lane owns. No test is imported."""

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
