"""Reading Python without running it: modules, their tests and skips, and traces of what each test would do."""
