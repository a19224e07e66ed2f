- id: cardlane-check
  name: cardlane check
  entry: cardlane check
  language: python
  additional_dependencies: [$requirement]
  types_or: [python, yaml, json, shell, toml]
  require_serial: true
