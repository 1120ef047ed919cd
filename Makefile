PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
EXTRAS := .venv/.extras

# The tests start Heeler hundreds of times, and it would be compiled afresh for each.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test test-fast lint format kafka slurm pytorch extras drill chaos bench schemas release clean

demo: $(READY)
	@$(BIN)/heeler demo

install: $(READY)

test: $(READY)
	$(BIN)/pytest -n auto

# The readers, the agents and the pricing. None of these tests needs another program.
test-fast: $(READY)
	$(BIN)/pytest -n logical -m 'not slurm and not kubernetes and not kafka' \
		--ignore tests/sources/test_real_tools.py tests/agents tests/policies tests/sources tests/topology tests/streams

# mypy checks the code against the SDKs of the optional extras.
lint: $(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

kafka:
	@$(PYTHON) tools/kafka.py

slurm:
	@tools/slurm.sh

pytorch:
	@[ -x .tools/pytorch/bin/torchrun ] || micromamba create -q -y -p "$(CURDIR)/.tools/pytorch" -c conda-forge python=3.12 pytorch-cpu py-spy

# The SDKs of the optional extras, and what their tests run against. They take half a gigabyte.
extras: $(EXTRAS)
	@[ -x .tools/ec2-metadata-mock/ec2-metadata-mock ] || GOBIN="$(CURDIR)/.tools/ec2-metadata-mock" \
		go install github.com/aws/amazon-ec2-metadata-mock/cmd/ec2-metadata-mock@v1.13.0

drill: $(READY) pytorch
	$(BIN)/python -m tests.drill

chaos: $(READY)
	$(PYTHON) tools/kafka.py --fetch
	$(BIN)/python -m tests.kafka.chaos --incidents 10000 --kills 6

bench: $(READY)
	$(BIN)/python -m benchmarks

schemas: $(READY)
	$(BIN)/python -m tools.schemas
	$(BIN)/python -m tools.settings_reference

release: $(READY)
	$(BIN)/python -m tests.compat.keep

clean:
	rm -rf .venv .tools

$(READY): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Heeler needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement requirements.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation --editable .
	@touch $@

$(EXTRAS): requirements-extras.txt $(READY)
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --requirement requirements-extras.txt
	@touch $@
