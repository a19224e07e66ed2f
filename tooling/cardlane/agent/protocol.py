"""The words that the runner and its pytest plugin share. The plugin runs on the target Python, so keep to constants.

The runner writes a job spec as JSON, and names that file with `JOB_SPEC_OPTION`. The plugin answers with messages:
one JSON object on each line of a file, whose `kind` is one of those below. Every node id in a spec or a message is
relative to the project's root, wherever pytest's own rootdir is.
"""

JOB_SPEC_OPTION = "--cardlane-job"

# A conftest could not be imported.
BROKEN_CONFTEST = "broken-conftest"
# It has what `cardlane.events.TestsSelected` says, and `has_read_file`: whether pytest has looked into the job's file.
SELECTED = "selected"
# It has `tests`: the node ids that are going to run.
COLLECTED = "collected"
# It has `test`, and `offset`: the size of the log at that moment.
STARTED = "started"
# It has `test`, whose setup has passed.
CALLING = "calling"
# It has `test`, whose fixtures are about to be torn down, and `failure`: the traceback if it has failed already.
TEARING_DOWN = "tearing-down"
# It has `offset`, `in_teardown`, `after_refusal`, and what `cardlane.events.TestFinished` says of a test.
FINISHED = "finished"
# It has `cards`: the size of the lease, and `tests`: those that need more, each with its number or else 0.
SHORT_OF_CARDS = "short-of-cards"
# It has `text`, which the user should see even if the job's output isn't shown.
WARNING = "warning"
# It has `versions`, by the name of the package.
VERSIONS = "versions"
# It has `modules`: the files of those that pytest has imported from the project, by name.
IMPORTED = "imported"
# pytest has reached the end of its session.
SESSION_OVER = "session-over"
# pytest has nothing left to do. It has `status`, and `waits_for`: the threads and processes that Python will wait for.
VERDICT = "verdict"
# The supervisor writes this one, before it ends a hung test. It has `offset`. No later message counts.
CUT_OFF = "cut-off"

# The message of a test that was only set up, as with `--setup-only`.
NOT_CALLED = "pytest did not call the test"
