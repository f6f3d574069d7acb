# Every target sets up what it needs, in .venv/ and .tools/.
PYTHON ?= python3
BIN := .venv/bin
CONDA ?= micromamba
.DELETE_ON_ERROR:
.PHONY: demo test lint export outputs notebooks figures manual benchmarks docs test-llama test-install

demo: .venv/local
	$(BIN)/prism-nb demo

# One thread a worker: the workers already fill the cores.
test: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

export: .venv/dev
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export

# Stores the outputs of every notebook again, or of those under NB.
NB ?= nbs
outputs: .venv/dev
	$(BIN)/nbdev-test $(NB) --save --n-workers 0
	$(BIN)/nbdev-clean

notebooks: .venv/dev
	$(BIN)/jupyter lab --ServerApp.root_dir=. nbs/index.ipynb

figures: .venv/dev
	for notebook in 08_tables 09_figures analysis/10_reported; do $(BIN)/nbdev-test nbs/$$notebook.ipynb --n-workers 0 || exit; done
	@echo "The tables and figures are in outputs/paper/"

manual: .venv/dev
	$(BIN)/python tests/manual_api.py
	$(BIN)/python tests/manual_examples.py

benchmarks: .venv/dev
	$(BIN)/python -m benchmarks.study_speed
	$(BIN)/python -m benchmarks.rows_speed
	$(BIN)/python -m benchmarks.scorer_speed
	$(BIN)/python benchmarks/report_speed.py
	$(BIN)/python benchmarks/local_speed.py

docs: .venv/dev .tools/quarto
	$(CONDA) run -p $(CURDIR)/.tools/quarto env PATH="$(CURDIR)/$(BIN):$(CURDIR)/.tools/quarto/bin:$$PATH" nbdev-docs

test-llama: .venv/dev .tools/llama .tools/tiny.gguf
	LLAMA_SERVER=.tools/llama/bin/llama-server LLAMA_MODEL=.tools/tiny.gguf $(BIN)/pytest -m llama tests/llama

test-install: .venv/dev
	$(BIN)/pytest -m install tests/test_install.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/local: settings.ini | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e ".[local]"
	touch $@

.venv/dev: settings.ini | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e ".[local,files,inspect,dev]"
	touch $@ .venv/local

.tools/llama:
	$(CONDA) create -y -q -p $(CURDIR)/$@ -c conda-forge "llama.cpp=*=cpu*"

.tools/quarto:
	$(CONDA) create -y -q -p $(CURDIR)/$@ -c conda-forge quarto

.tools/tiny.gguf: | .venv/dev .tools/llama
	$(BIN)/python tests/llama/make_gguf.py $@
