"""The file that a report is made from, and the one that it goes to."""

import os
import zipfile
from pathlib import Path
from typing import Any

from driftopt import checks
from driftopt.analysis.diagnosis import saving
from driftopt.api.diagnosis import Diagnosis
from driftopt.search.result import Result
from driftopt.search.saving import archive, loading


def load(path: Any) -> Result | Diagnosis:
    name = os.fspath(path)
    try:
        members = archive.read(path)
    except OSError as error:
        raise ValueError(f"Cannot read {name!r}: {error.strerror}.") from None
    try:
        if saving.MEMBER in members:
            return saving.unpack(members, Diagnosis)
        return loading.unpack(members)
    except (LookupError, TypeError, ValueError, StopIteration) as error:
        raise ValueError(f"{name!r} is damaged ({error!r}). Restore a copy.") from None


def page_path(name: str, value: Any) -> Path:
    """Return `value` as a path for a report. A slip must not replace a script or a result."""
    path = checks.writable(name, value)
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{name} is {os.fspath(value)!r}; give a name that ends in .html.")
    if path.is_file() and zipfile.is_zipfile(path):
        raise ValueError(f"{name} is {os.fspath(value)!r}, which holds a result; give another.")
    return path
