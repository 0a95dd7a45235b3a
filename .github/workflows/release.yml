# Builds and checks the wheel, and keeps it as an artifact. It publishes nothing.
name: Release
on:
  push:
    tags: ['v*']
  workflow_dispatch:
permissions:
  contents: read
jobs:
  build:
    runs-on: ubuntu-24.04
    # Three libraries come from its packages. See tools/portable-wheel.sh.
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make portable-wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: build/portable/dist/*.whl
          if-no-files-found: error
  each-python:
    needs: build
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        python: ['3.10', '3.11', '3.12', '3.13', '3.14']
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: wheel
          path: dist
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: tools/check-wheel.sh dist/*.whl python
  # It has glibc 2.28, the oldest that the wheel claims to suit.
  oldest-system:
    needs: build
    runs-on: ubuntu-24.04
    container: almalinux:8
    steps:
      - run: dnf install -y git python3.12
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: wheel
          path: dist
      - run: tools/check-wheel.sh dist/*.whl python3.12
