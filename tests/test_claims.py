"""The manual's map from the paper to the code names only functions and tests that exist."""

import re
from pathlib import Path

import driftopt
from driftopt import theory

TESTS = Path(__file__).parent


def cited(column):
    page = (TESTS.parent / "docs/theory.md").read_text()
    table = re.search(r"\| Result \| Function \| Test \|\n(.*?)\n\n", page, re.DOTALL)[1]
    cells = [row.split("|")[column] for row in table.splitlines()]
    return set(re.findall(r"`(.*?)`", "".join(cells)))


def test_the_map_names_only_public_functions_and_all_of_the_theory():
    public = {f"driftopt.{name}" for name in driftopt.__all__} | set(theory.__all__)
    functions = {name for name in theory.__all__ if name.islower()}
    assert functions <= cited(2) <= public


def test_the_map_names_only_tests_that_exist():
    files = {path.name for path in TESTS.glob("test_*.py")}
    tests = re.findall(r"^def (test_\w+)", (TESTS / "test_theory.py").read_text(), re.MULTILINE)
    assert set() < cited(3) <= files | set(tests)
