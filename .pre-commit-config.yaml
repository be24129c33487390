# The hooks use the project's own .venv, so they check with the versions that CI uses. See CONTRIBUTING.md.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and the import layers
        entry: make lint
        language: system
        types_or: [python, jupyter, toml]
        pass_filenames: false
      - id: no-outputs
        name: notebooks have no outputs
        entry: '"output_type":'
        language: pygrep
        types: [jupyter]
