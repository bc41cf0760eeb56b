# Run `pre-commit install` once, in an environment that has `pip install -e ".[test,lint]"`.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff and mypy
        entry: .ci/lint
        language: script
        pass_filenames: false
        types_or: [python, pyi, toml]
