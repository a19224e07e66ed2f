- id: cardlane-check
  name: cardlane check
  entry: cardlane check
  language: python
  additional_dependencies: [$requirement]
  types_or: [python, pyi, jupyter]
  require_serial: true
