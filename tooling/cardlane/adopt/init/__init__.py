"""Work out what a project lacks, as edits to its files. `cli.init` shows or applies them.

`plan` puts the edits together. Each part is added only where it is missing, so a second run adds nothing.

- These modules read the project, through `checks`: `inventory`, `folder_names`, `ci_data`, `routes`, `runners`,
  `start_method`, `mypy_calls` and `licence_header`.
- These find lanes: `from_ci` in the commands of CI, `lanes` in the names of folders, and `model_lanes` in
  vllm-ascend's YAML files. `all_lanes` puts them together.
- These decide the config: `lane_tables`, `changes`, `unit_paths`, `tool_tables`, `formatter`, `virtual_tables` and
  `config_tables`. `left_out` says what they didn't take from CI.
- These change the text of one kind of file: `toml_edit`, `ruff_protection`, `nox_file` and `hooks`. `noxfile_style`
  makes the noxfile pass the project's lint.
- `source` finds the URL of cardlane itself, and `edits` writes the files.
"""

from cardlane.adopt.init.edits import apply_edits
from cardlane.adopt.init.plan import plan_edits

__all__ = ["apply_edits", "plan_edits"]
