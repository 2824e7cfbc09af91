name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # It is Debian, whose Chromium is a plain package. Keep the tag in step with .python-version.
    container: python:3.15
    steps:
      - uses: actions/checkout@v4
      - run: sh .ci/run
