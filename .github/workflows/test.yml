name: test
on: [push, pull_request]
permissions:
  contents: read

jobs:
  embedded:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: sudo .ci/run
  gcc-14:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y g++-14
      - run: sudo CXX=g++-14 .ci/run
  clang:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y clang
      - run: sudo CXX=clang++ .ci/run
  bmv2:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: docker build --file docker/Dockerfile --tag mobius .
      - run: docker run --rm --privileged mobius
