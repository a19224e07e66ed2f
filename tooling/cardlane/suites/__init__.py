"""The test suites that ship with cardlane. Each `test_NAME.py` is the suite NAME, and the other modules support them.

The suites run on the target Python, and can't tell which backend they run on. They are built on `cardlane.testing`,
as a project's own tests are. The runner names their files to pytest, and never imports them.
"""
