"""Read Python files without running them.

`modules` parses each file once, and follows imports to other files. `collection` finds the tests that pytest would
collect. `skips` finds their unconditional skips, and `skip_history` asks git how old such a skip is.
`lazy_bodies` parses a library's files in part. `scripts` tells a script from a file of tests.

This package looks only at syntax. The values of expressions are the job of `checks.interpreter`, which builds on it.
"""
