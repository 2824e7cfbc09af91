"""The manual's examples run, and print what their comments say."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


@pytest.mark.parametrize("name", sorted(name for name in PAGES if "```python" in PAGES[name]))
def test_examples_print_what_they_say(name, capsys):
    code = "".join(re.findall(r"```python\n(.*?)```", PAGES[name], re.DOTALL))
    exec(code, {})
    promised = re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
    assert capsys.readouterr().out.splitlines() == promised
