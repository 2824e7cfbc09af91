"""`Hopping`: independent runs, one after another, until they agree or the budget ends."""

from dataclasses import dataclass

from driftopt import checks
from driftopt.search.hopping.explorer import Explorer
from driftopt.search.hopping.review import review
from driftopt.search.pursuit import pursue
from driftopt.search.run import Run


@dataclass(frozen=True)
class Hopping:
    """The default method: hot Langevin steps between quenches, tuned as it goes.

    The paper's guarantees do not cover it.

    Attributes:
        keep: How many of the lowest distinct minima to search for, and to polish.
    """

    keep: int = 1

    logarithms = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "keep", checks.count("keep", self.keep))

    def search(self, run: Run) -> None:
        if not run.has_begun:
            run.minima.capacity = max(run.minima.capacity, 2 * self.keep)
            run.rank_starts()
        pursue(
            run,
            lambda index, rng: Explorer(run, rng, self.keep, leads=index == 0),
            review=lambda: review(run, run.rng, self.keep),
        )
