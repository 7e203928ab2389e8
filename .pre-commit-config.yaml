# The hooks run the tools of `make install`, so their versions are those of the lock file.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, markdown]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^(keras_bert|tasks|export|lite)/.*\.py$
        pass_filenames: false
        stages: [pre-push]
default_install_hook_types: [pre-commit, pre-push]
