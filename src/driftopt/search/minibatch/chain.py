"""A chain of minibatch steps. Its batches only nominate points; the full data judges them."""

import math

import numpy as np

from driftopt.search.engines.minibatch import Stint
from driftopt.search.minibatch.thermostat import Carry, Gauges
from driftopt.search.result import Status
from driftopt.search.run import Chain, Run

# A stint is this share of the chain's age, within these numbers of steps.
_STINT_SHARE, _SHORTEST, _LONGEST = 1 / 16, 8, 4096
# Judging takes at most this share of the evaluations, after the first two passes.
_JUDGING_SHARE = 0.2
# Passes from one judging to the next, unless the target seems to be met.
_PASSES_BETWEEN = 10
#: A mean of batches may be off by this many standard errors.
ERRORS = 3
# A chain this many widths away has diverged, though it may take long to overflow.
_RUNAWAY = 1e12
_DIVERGED = "A chain diverged, and began again. The likely cause is too large a step_size."
_BACKED_OFF = "A chain diverged or met a loss that is not finite, and went on with smaller steps."


class Judge:
    """Decides, for all chains, when the nominee is worth a pass over the data."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._ceiling = math.inf  # The most that the nominee's loss may be.
        self._spent = self._last = self._failures = 0

    def nominate(self, x: np.ndarray, loss: float, error: float) -> None:
        """The later point is the better guess, unless its batches were clearly worse."""
        if loss <= self._ceiling:
            self._run.ledger.nominee = loss, x
            self._ceiling = min(self._ceiling, loss + 2 * ERRORS * error)

    def consider(self) -> Chain[None]:
        ledger, cost = self._run.ledger, self._run.passes.cost
        since = ledger.nfev - self._last
        affordable = self._spent - cost <= _JUDGING_SHARE * ledger.nfev - cost / 2
        hopeful = ledger.nominee[0] <= ledger.target and since >= self._failures * cost / 2
        if since >= _PASSES_BETWEEN * cost or (hopeful and (affordable or not self._spent)):
            self._failures += hopeful
            yield from self.judge()

    def judge(self) -> Chain[None]:
        run, ledger = self._run, self._run.ledger
        if (x := ledger.nominee[1]) is not None:
            yield run.space.to_z(x.astype(float))[None]
            self._spent, self._last = self._spent + self._run.passes.cost, ledger.nfev
            self._ceiling = math.inf
            if run.falls_without_end():
                run.stop(Status.UNBOUNDED)


class Walker:
    """One chain's position and running means, from a start until it is placed anew."""

    def __init__(self, run: Run, judge: Judge, index: int, *, chooses_step: bool) -> None:
        self._run, self.judge = run, judge
        self._warning = _BACKED_OFF if chooses_step else _DIVERGED
        dtype = run.passes.oracle.dtype
        self._first_value, space = run.passes.oracle.first_value, run.space
        bounds = space.chart.to_x(np.array([space.lower, space.upper]))
        with np.errstate(over="ignore"):
            reach = space.spread(space.width / 2).astype(dtype)
            limits = bounds.astype(dtype) if np.isfinite(bounds).any() else None
        self._far = _RUNAWAY * np.maximum(space.spread(space.width), 1)
        self._far += np.abs(space.chart.to_x(space.middle))
        self._blank = Carry(None, np.zeros_like(reach), reach, limits)
        self._stint = Stint(reach, self._blank, 0, 0, index)
        self.gauges, self.stride = Gauges(), 0.0
        self.loss = self.error = math.inf  # The mean of the last stint's batches, and its error.

    @property
    def z(self) -> np.ndarray:
        return self._run.space.to_z(self._stint.x.astype(float))

    @property
    def slopes(self) -> np.ndarray:
        """The root mean square of the gradients along each free axis, if a setting is chosen."""
        return np.sqrt(self._run.space.free(np.asarray(self._stint.carry.squares, float)))

    def place(self, z: np.ndarray) -> None:
        """Begin at `z`, with no memory."""
        x = self._run.space.chart.to_x(z).astype(self._stint.x.dtype)
        self._stint, self.gauges = self._stint._replace(x=x, carry=self._blank), Gauges()

    def walk(self, floor: float = 0.0, share: float = 0.0) -> Chain[int]:
        """Take one stint, and say of how many steps: 0 if it diverged."""
        run, before = self._run, self._stint
        gauges = self.gauges._replace(
            floor=floor, share=share, stride=self.stride, total=0.0, total_square=0.0
        )
        steps = int(min(max(_STINT_SHARE * gauges.age, _SHORTEST), _LONGEST))
        carry = before.carry._replace(gauges=np.array(gauges))
        self._stint = stint = yield before._replace(carry=carry, steps=steps)
        self.gauges = gauges = Gauges(*np.asarray(stint.carry.gauges).tolist())
        height = gauges.total / stint.steps
        falling = floor + height < self._first_value  # Then it is the loss that has no bottom.
        near = np.abs(stint.x) < (math.inf if falling else self._far)
        sound = math.isfinite(gauges.total_square) and bool(near.all())
        if sound:
            self.loss = floor + height
            self.error = math.sqrt(max(gauges.total_square / stint.steps - height**2, 0) / steps)
            self.judge.nominate(stint.x, self.loss, self.error)
            yield from self.judge.consider()
        else:
            self.loss = self.error = math.inf
            run.ledger.nonfinite += 1
            run.passes.suspect_the_data()
            if self._warning not in run.remarks:
                run.remarks.append(self._warning)
        run.iterate(stint.steps)
        return stint.steps * sound
