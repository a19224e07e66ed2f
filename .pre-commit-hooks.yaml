- id: cardlane-format
  name: cardlane format
  description: Apply ruff's safe fixes and format, at the project's own pin, and keep imports that have side effects.
  entry: cardlane format
  language: python
  types_or: [python, pyi, jupyter]
  require_serial: true

- id: cardlane-lint
  name: cardlane lint
  description: The verdict of `nox -s lint` on the changed files. Beside `cardlane-check` it leaves that part out.
  entry: cardlane lint
  language: python
  types_or: [python, pyi, jupyter]
  require_serial: true

- id: cardlane-check
  name: cardlane check
  description: Find mistakes in the changed tests, workflows, scripts and lanes, with no card and without running them.
  entry: cardlane check
  language: python
  types_or: [python, yaml, json, shell, toml]
  require_serial: true
