name: Tests

on:
  pull_request:
  push: {branches: [main]}

permissions:
  contents: read

defaults:
  run: {shell: bash}

jobs:
  suite:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - name: Install actionlint, which the tests use if it is there
        run: |
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
          echo "$(go env GOPATH)/bin" >> "$GITHUB_PATH"
      - run: make test

  # The suite needs Linux in places, so every platform takes a new user's first steps.
  first-steps:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install .
      - name: Run the demo, audit its zip, and start a project on it
        working-directory: ${{ runner.temp }}
        run: |
          datakit init demo
          (cd demo && dvc repro && datakit results && datakit check manifests/demo/splits/signer)
          status=0
          datakit audit demo/data/demo.zip --out audit || status=$?
          test "$status" = 1
          datakit init mine --data demo/data/demo.zip
          (cd mine && dvc repro check)

  action:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, container: ""}
          - {os: ubuntu-latest, container: "buildpack-deps:noble-scm"}
          - {os: macos-latest, container: ""}
          - {os: windows-latest, container: ""}
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with: {allow-leaky: true}
