"""What `diagnose` returns."""

from dataclasses import dataclass
from typing import Any

from driftopt import checks
from driftopt.analysis.diagnosis import saving
from driftopt.analysis.diagnosis.measurements import Measurements
from driftopt.analysis.diagnosis.wording import answers, describe
from driftopt.display import html_table
from driftopt.search.gld import GLD
from driftopt.search.saving import archive


@dataclass(frozen=True)
class Diagnosis(Measurements):
    """How long Langevin dynamics needs to reach a target, and why. Print it for the words."""

    @property
    def method(self) -> GLD | None:
        """The advice, for `minimize`. None, which is its default method, if no chain hit."""
        if self.advice.hits and self.advice.hits.censored.all():
            return None
        return GLD(self.advice.step_size, self.advice.beta)

    def save(self, path: Any) -> None:
        """Write a file for `Diagnosis.load` and `driftopt report`."""
        members = {"result.json": {"format": archive.FORMAT}} | saving.pack(self)
        archive.write(checks.writable("path", path), members)

    @staticmethod
    def load(path: Any) -> Diagnosis:
        """Read a saved diagnosis. It runs no code, so a model comes back as a dict of arrays."""
        return saving.unpack(archive.read(path), Diagnosis)

    def __repr__(self) -> str:
        return describe(self)

    def _repr_html_(self) -> str:
        return html_table({question: "\n".join(text) for question, text in answers(self).items()})
