# Each target makes the environment that it needs. CONTRIBUTING.md describes them.
PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
LITE ?= .venv-lite
OLD ?= .venv-tf2.20
LOCK = requirements_lock.txt
PYTEST = -m pytest -n 2 --dist loadfile
SERVED = $(shell grep -rl --include='test_*.py' server_loader tests)

.PHONY: demo install test test-slow test-tagger test-all test-wheels test-bazel test-lite \
	test-tf2.20 test-tpu lint docs lock benchmark benchmark-train

demo: install
	$(VENV)/bin/python examples/demo.py

install: $(VENV)/installed

test: install
	$(VENV)/bin/python $(PYTEST)

test-slow: install
	$(VENV)/bin/python $(PYTEST) -m "slow and not (exhaustive or peer or real_data)" --durations=20

# Downloads dslim/bert-base-NER, and checks that it returns whole names.
test-tagger: install
	$(VENV)/bin/python -m pytest -m hub tests/pipelines/test_tag_units.py

# Runs every test, with those that need the hub, the peers, or public data sets in BERT_DATA.
test-all: install $(PEERS)/installed
	PEER_PYTHON=$(abspath $(PEERS))/bin/python $(VENV)/bin/python $(PYTEST) -m ""

test-wheels: install
	.ci/wheels $(VENV)

test-bazel: install
	unshare --map-root-user --net .ci/bazel $(VENV)

# Runs the Beam example where only `lite/` and Beam are installed.
test-lite: install
	$(PYTHON) -m venv $(LITE)
	$(LITE)/bin/pip install --quiet apache-beam ./lite
	LITE_PYTHON=$(abspath $(LITE))/bin/python $(VENV)/bin/python -m pytest tests/examples/test_beam_scoring.py

# Runs the tests on TensorFlow 2.20, then serves the newest TensorFlow's exports from 2.20's loader.
test-tf2.20: install $(OLD)/installed
	$(OLD)/bin/python $(PYTEST)
	SERVER_PYTHON=$(abspath $(OLD))/bin/python $(VENV)/bin/python $(PYTEST) $(SERVED)

# Lowers each task's step for a TPU, with the TPU wheel laid over that environment. It needs no TPU.
test-tpu: $(OLD)/installed
	test -d $(OLD)/tpu || $(OLD)/bin/pip install --quiet --no-deps --target $(OLD)/tpu "tensorflow-tpu==2.20.*"
	PYTHONPATH=$(OLD)/tpu unshare -rn $(OLD)/bin/python -m pytest tests/training/test_tpu_lowering.py

lint: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

docs: install
	$(VENV)/bin/mkdocs build --strict

# Keeps the versions that still fit. FLAGS=--upgrade takes the newest.
lock: | $(VENV)/bin/uv
	$(VENV)/bin/uv pip compile --quiet pyproject.toml --extra dev --output-file $(LOCK) \
		--python-version 3.11 --python-platform x86_64-manylinux_2_35 \
		--no-strip-extras --no-annotate --custom-compile-command "make lock" $(FLAGS)

# BERT_DATA names the public data sets; see docs/benchmarks.md.
benchmark: install $(PEERS)/installed
	$(VENV)/bin/python -m benchmarks.run --data_dir=$(BERT_DATA) --peer_python=$(PEERS)/bin/python $(FLAGS)

benchmark-train: install $(PEERS)/installed
	$(VENV)/bin/python -m benchmarks.train $(BERT_DATA) --peer_python=$(PEERS)/bin/python $(FLAGS)

$(VENV)/bin/uv:
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet $(shell grep '^uv==' $(LOCK))

# The lock fixes each version. Read as constraints, it also serves platforms that need other packages.
$(VENV)/installed: pyproject.toml setup.py $(LOCK) | $(VENV)/bin/uv
	$(VENV)/bin/uv pip install --quiet --python $(VENV) --compile-bytecode \
		--constraints $(LOCK) --editable ".[dev]"
	touch $@

$(OLD)/installed: pyproject.toml setup.py
	$(PYTHON) -m venv $(OLD)
	$(OLD)/bin/pip install --quiet --editable ".[test]" "tensorflow==2.20.*" "tensorflow-text==2.20.*"
	touch $@

$(PEERS)/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement $<
	touch $@
