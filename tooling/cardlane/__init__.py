"""The nox-based task pipeline for projects that run on Ascend NPUs.

The public modules are `cardlane.sessions` and `cardlane.testing`. The `cardlane` command starts in `cli`, and
docs/architecture.md describes the other packages.

This file imports nothing, because the target Python loads it too and has none of the runner's dependencies.
"""
