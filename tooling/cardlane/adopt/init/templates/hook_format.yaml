- id: cardlane-format
  name: cardlane format
  entry: cardlane format
  language: python
  additional_dependencies: [$requirement]
  types_or: [python, pyi, jupyter]
  require_serial: true
