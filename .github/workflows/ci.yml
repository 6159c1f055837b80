name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux-x86:
    runs-on: ubuntu-24.04
    container: debian:12 # The format of the code is that of this release's clang-format.
    steps:
      - run: apt-get update && apt-get install --yes git
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - run: .ci/run

  linux-arm:
    runs-on: ubuntu-24.04-arm
    steps:
      - uses: actions/checkout@v4
      - run: ./dev test
      - run: ./dev test --install
      - run: ./dev test --pip

  wheels:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: ./dev test --wheel
      - run: ./dev archive
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.runner }}
          path: dist

  windows:
    runs-on: windows-2022
    defaults:
      run:
        shell: msys2 {0}
    steps:
      - uses: actions/checkout@v4
      - uses: msys2/setup-msys2@v2
        with:
          msystem: UCRT64
          install: git
          pacboy: cmake:p gcc:p libjpeg-turbo:p libpng:p ninja:p
      - run: cmake -B build -G Ninja -DTILEWISE_BUILD_TESTS=ON
      - run: cmake --build build
      - run: ctest --test-dir build --parallel 4 --output-on-failure
      - run: build/cli/tilewise devices

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - run: brew install jpeg-turbo libpng ninja
      - run: cmake -B build -G Ninja -DTILEWISE_BUILD_TESTS=ON
      - run: cmake --build build
      - run: ctest --test-dir build --parallel 3 --output-on-failure
      - run: build/cli/tilewise devices
