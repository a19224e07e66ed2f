"""The suites that ship with cardlane. They run on the target Python, and can't tell on which backend."""
