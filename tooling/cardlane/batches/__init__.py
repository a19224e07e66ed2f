"""Moving a project to ruff in batches. Its ruff exclude list is the only record of what is left."""
