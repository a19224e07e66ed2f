- id: cardlane-lint
  name: cardlane lint
  entry: cardlane lint
  language: python
  additional_dependencies: [$requirement]
  types_or: [python, pyi, jupyter]
  require_serial: true
