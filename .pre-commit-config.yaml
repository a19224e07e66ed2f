# Local hooks, so that nothing is cloned and they run this checkout's own code.
repos:
  - repo: local
    hooks:
      - id: cardlane-format
        name: cardlane format
        entry: python tooling format
        language: python
        additional_dependencies: &needs [filelock, packaging, platformdirs, pyyaml, tomli, virtualenv]
        types_or: [python, pyi, jupyter]
        require_serial: true
      - id: cardlane-lint
        name: cardlane lint
        entry: python tooling lint
        language: python
        additional_dependencies: *needs
        types_or: [python, pyi, jupyter]
        require_serial: true
      - id: cardlane-check
        name: cardlane check
        entry: python tooling check
        language: python
        additional_dependencies: *needs
        types_or: [python, yaml, json, shell, toml]
        require_serial: true
