"""What is shipped, and what it imports."""

import graphlib
import re
import sys
import tarfile
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import grimp
import pytest
from hatchling import build

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def imports():
    """What each module imports, lazily or not."""
    graph = grimp.build_graph("driftopt", include_external_packages=True, cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def test_a_wheel_built_from_the_sdist_holds_every_file_of_the_package(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    with tarfile.open(tmp_path / build.build_sdist(tmp_path)) as sdist:
        sdist.extractall(tmp_path / "sdist")
    (unpacked,) = (tmp_path / "sdist").iterdir()
    assert [*unpacked.rglob("*.pyc"), *unpacked.glob(".*/"), *unpacked.glob("site")] == []

    monkeypatch.chdir(unpacked)
    with zipfile.ZipFile(tmp_path / build.build_wheel(tmp_path)) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    files = (ROOT / "src").glob("driftopt/**/*.*")
    assert shipped == {f.relative_to(ROOT / "src").as_posix() for f in files if f.suffix != ".pyc"}


def test_only_the_adapters_import_what_is_no_dependency(imports):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {re.split(r"[^\w-]", line)[0] for line in project["dependencies"]} | {"jaxlib"}
    owners = metadata.packages_distributions()
    undeclared = {
        ("driftopt.torch" if module.startswith("driftopt.torch") else module, name)
        for module, names in imports.items()
        for name in names
        if not name.startswith("driftopt") and name not in sys.stdlib_module_names
        if declared.isdisjoint(owner.lower() for owner in owners[name])
    }
    assert undeclared == {
        ("driftopt.api.lmfit", "lmfit"),
        ("driftopt.cli.inputs", "distributed"),
        ("driftopt.torch", "torch"),
    }


def test_no_modules_import_each_other(imports):
    order = graphlib.TopologicalSorter(imports)
    assert {*order.static_order()} == imports.keys()  # A cycle raises, and names its modules.
