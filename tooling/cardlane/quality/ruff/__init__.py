"""Run the project's ruff without removing an import that is needed."""
