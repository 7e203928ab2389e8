# actionlint accepts this workflow, but it has never run on GitHub.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Run every check
        run: .ci/run
      - name: Ask TF Serving about the demo's export
        env:
          MODEL_URL: http://127.0.0.1:8501/v1/models/demo
        run: |
          docker run --detach --name serving --publish 127.0.0.1:8501:8501 --env MODEL_NAME=demo \
            --volume "$PWD/out/demo/serving:/models/demo:ro" tensorflow/serving
          trap 'docker logs serving' EXIT
          curl --fail --silent --show-error --retry 30 --retry-delay 2 --retry-all-errors \
            "$MODEL_URL/metadata"
          .venv/bin/python .ci/ask_server.py "$MODEL_URL"
