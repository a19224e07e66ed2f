"""Tiny models with random weights, which stand in for the real ones that a project's tests name.

`recipe` reads the recipes, and needs only the standard library. The runner uses it in `runner/backends/virtual_models.py`
to learn which models its cache lacks, and then runs this package as a program on the target Python to build them.
The other modules need torch and transformers. Nothing here imports the runner or the virtual device.
"""
