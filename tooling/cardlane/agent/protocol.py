"""The words that the runner and its pytest plugin share. The plugin runs on the target Python, so keep to constants.

The runner writes a job spec as JSON, and names that file with `JOB_SPEC_OPTION`. The plugin answers with messages:
one JSON object on each line of a file, whose `kind` is one of those below.
"""

JOB_SPEC_OPTION = "--cardlane-job"

# A conftest could not be imported.
BROKEN_CONFTEST = "broken-conftest"
# It has `tests`: the node ids that are going to run.
COLLECTED = "collected"
# It has `test`, and `offset`: the size of the log at that moment.
STARTED = "started"
# It has `offset`, `in_teardown`, and what `cardlane.events.TestFinished` says of a test.
FINISHED = "finished"
# It has `versions`, by the name of the package.
VERSIONS = "versions"
# It has `modules`: the files of those that pytest has imported from its root, by name.
IMPORTED = "imported"
# pytest has reached the end of its session.
SESSION_OVER = "session-over"
