name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: bash .ci/run

  # Without the lint: the last numpy for this Python has too few type annotations for strict mypy.
  oldest-python:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.10"
      - run: make test EXTRAS=dev,tvm

  proof:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install ".[dev,transformers]"
      - run: pytest tests/rules/checks/architecture tests/integration/test_real_bitsandbytes.py
      - run: pytest tests/rules/checks/folder/test_loaders.py
      - run: pytest tests/rules/checks/tokenizer/test_real_loader.py

  action:
    runs-on: ${{ matrix.os }}
    strategy:
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./
        with:
          paths: examples/healthy
          fail-on: note
