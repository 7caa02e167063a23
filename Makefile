# Every target sets up .venv first. CONTRIBUTING.md says what each is for.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
export PATH := $(BIN):$(PATH)
NOTEBOOKS ?= $(shell find nbs -name '*.ipynb' -not -path '*/.*' | sort)
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal
EXECUTE := TQDM_DISABLE=1 $(BIN)/jupyter nbconvert --to notebook --execute --inplace \
	--log-level WARN --ExecutePreprocessor.record_timing=False --CoalesceStreamsPreprocessor.enabled=True

.PHONY: demo lint test quick export execute slow bench lab docs quarto

demo: .venv/.library
	$(BIN)/flg demo --out out/demo

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(PYTEST)

quick: lint
	$(PYTEST) tests/test_notebooks.py tests/test_imports_and_signatures.py -k "not guide/ and not figures/"

export: .venv/.dev
	$(BIN)/ruff format --quiet .
	$(BIN)/nbdev_export

execute: export
	$(EXECUTE) $(filter-out $(SLOW) $(BENCHMARK),$(NOTEBOOKS))
	$(BIN)/nbdev_clean

slow: export
	$(EXECUTE) $(SLOW)
	$(BIN)/nbdev_clean

bench: export
	$(EXECUTE) $(BENCHMARK)
	$(BIN)/nbdev_clean
	@echo "The results are in $(BENCHMARK)"

lab: .venv/.dev
	$(PIP) --editable ".[lab]"
	$(BIN)/jupyter lab nbs

docs: quarto .venv/.dev
	$(BIN)/nbdev_readme
	perl -pi -e 's{\]\(([\w/]+\.ipynb)}{](nbs/$$1}g' README.md  # it lies above nbs/
	$(BIN)/nbdev_docs

quarto:
	@command -v quarto >/dev/null || { echo "make docs needs Quarto on PATH: see CONTRIBUTING.md" >&2; exit 2; }

BENCHMARK := nbs/guide/benchmark.ipynb nbs/guide/benchmark_peers.ipynb nbs/guide/benchmark_costs.ipynb nbs/guide/benchmark_laws.ipynb nbs/laws/mechanism/benchmark.ipynb
SLOW := nbs/guide/behaviour.ipynb nbs/guide/how_fast.ipynb nbs/guide/neural_recordings.ipynb nbs/guide/coverage.ipynb nbs/guide/coverage_noise.ipynb nbs/guide/coverage_laws.ipynb nbs/guide/coverage_sessions.ipynb nbs/guide/learners.ipynb nbs/guide/law_of_motion.ipynb nbs/guide/how_it_computes.ipynb nbs/guide/language_model.ipynb nbs/figures/published_values.ipynb nbs/figures/seeds.ipynb

.venv/.library: settings.ini setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.dev: settings.ini setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable ".[dev]"
	touch $@ .venv/.library
