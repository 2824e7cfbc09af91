"""The manual builds strictly, and its examples run and print what their comments say."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


@pytest.mark.parametrize("name", sorted(name for name in PAGES if "```python" in PAGES[name]))
def test_examples_print_what_they_say(name, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    code = "".join(re.findall(r"```python\n(.*?)```", PAGES[name], re.DOTALL))
    exec(code, {})
    promised = re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
    assert capsys.readouterr().out.splitlines() == promised


def test_the_readme_links_to_files_that_exist():
    targets = re.findall(r"\]\(([^)#]+)", PAGES["README.md"])
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_the_site_builds_with_every_public_name_and_nothing_from_another_host(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)

    pages = "".join(page.read_text() for page in tmp_path.glob("*.html"))
    assert re.findall(r'<(?:img|link|script)[^>]*"(?:https?:)?//[^>]*>', pages) == []

    modules = ["", ".optax", ".plot", ".problems", ".report", ".theory", ".torch"]
    public = {
        f"driftopt{module}.{name}"
        for module in modules
        for name in importlib.import_module(f"driftopt{module}").__all__
    }
    assert public - set(re.findall(r'<h\d id="([\w.]+)"', pages)) == set()
