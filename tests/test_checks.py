"""The check of a path that work will be saved to."""

import os

import pytest

from driftopt import checks


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "name", ["file/run.zip", "x" * 300, "x" * 250, "pipe", "lost"], ids=lambda n: n[:4]
)
def test_a_path_that_saving_would_fail_on_or_ruin_is_refused(tmp_path, name):
    (tmp_path / "file").touch()
    (tmp_path / "lost").symlink_to("missing/run.zip")
    os.mkfifo("pipe")
    with pytest.raises(ValueError, match=r"checkpoint is .* cannot be written"):
        checks.writable("checkpoint", name)


def test_checking_leaves_the_folder_as_it_was(tmp_path):
    (tmp_path / "old").write_text("kept")
    (tmp_path / "link").symlink_to("new")
    for name in "old", "new", "link":
        assert checks.writable("path", name) == tmp_path / name
    assert (sorted(os.listdir()), (tmp_path / "old").read_text()) == (["link", "old"], "kept")
