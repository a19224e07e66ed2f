"""Tiny models with random weights, which stand in for the real ones that a project's tests name.

`recipe` reads the recipes, and needs neither torch nor transformers. The virtual backend uses that module
to learn which models its cache lacks. It then runs this package as a program on the target Python to build them.
Nothing here imports the runner or the virtual device.
"""
