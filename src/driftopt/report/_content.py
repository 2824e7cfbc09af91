"""What a page says, as plain text and figures. The template gives it its form."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from driftopt import plot
from driftopt.analysis.diagnosis.wording import answers, headline
from driftopt.api.diagnosis import Diagnosis
from driftopt.objective.layout import Layout
from driftopt.report._figures import svg
from driftopt.search.result import Result, Status

type Tone = Literal["good", "unsure", "bad"]

_FEW_ROWS, _MOST_ROWS = 16, 200
_EARLY = "The search stopped early. The lowest {what} so far is {fun}."
_VERDICTS: dict[Status, tuple[Tone, str]] = {
    Status.TARGET: ("good", "The search reached its target, with a {what} of {fun}."),
    Status.EVIDENCE: ("good", "The lowest {what} found is {fun}, and independent runs agree."),
    Status.NO_FINITE_VALUE: ("bad", "There is no answer: no finite value was found."),
    Status.UNBOUNDED: ("bad", "There is no answer: the objective seems to have no minimum."),
    Status.MISMATCH: ("bad", "The answer cannot be trusted: a second look gave another value."),
    Status.INFEASIBLE: ("bad", "There is no answer: no point found meets the constraints."),
}
_CAVEATS = {
    Status.TARGET: "The search stopped there, so there may be lower values.",
    Status.EVIDENCE: "Agreement is evidence of a global minimum, and no proof.",
}


class Section(NamedTuple):
    heading: str
    paragraphs: Sequence[str] = ()
    columns: Sequence[str] = ()  # Without them, each row is a label and its text.
    rows: Sequence[Sequence[str]] = ()


class Chart(NamedTuple):
    heading: str
    svg: str
    caption: str


class Page(NamedTuple):
    tone: Tone
    headline: str
    lead: list[str]
    before: list[Section]
    charts: list[Chart]
    after: list[Section]


def of_result(result: Result) -> Page:
    tone, verdict = _VERDICTS.get(result.status, ("unsure", _EARLY))
    if tone == "unsure" and not math.isfinite(result.fun):
        tone, verdict = "bad", "The search stopped before it had an answer."
    what = "sum of squares" if "residuals" in result else "value"
    lead = [f"{result.message} {_CAVEATS.get(result.status, '')}".strip()]
    has_answer = tone != "bad" or result.status == Status.MISMATCH
    if "maxcv" in result and not math.isnan(result.fun):
        lead.append(_feasibility(result))
    if has_answer and result.noise:
        lead.append(f"Calls vary by about {result.noise:.2g}, so this {what} is only an estimate.")
    if tone == "good" and result.get("undetermined"):
        tone = "unsure"
    run = {name: text for name, text in result.summary().items() if name not in ("x", "stderr")}
    point, after = _point(result, has_answer), [Section("The run", rows=list(run.items()))]
    if has_answer and len(result.minima) > 1:
        after.insert(0, _minima(result))
    # A long table would push the figures out of sight.
    before, after = ([point], after) if len(point.rows) <= _FEW_ROWS else ([], [*after, point])
    title = verdict.format(what=what, fun=f"{result.fun:.10g}")
    return Page(tone, title, lead, before, list(_charts(result, has_answer)), after)


def of_diagnosis(found: Diagnosis) -> Page:
    title, basis = headline(found)
    charts = []
    if measured := next((each for each in (found.advice, found.fastest) if each.hits), None):
        caption = f"Fresh chains at a beta of {measured.beta:.3g}. Any that diverged never arrive."
        curve = svg(plot.survival, measured.hits, against="steps")
        charts.append(Chart("When chains arrive", curve, caption))
    if len(found.steps_by_beta) > 1:
        caption = "The bars are 95% intervals. Colder chains wait longer to cross a barrier."
        charts.append(Chart("Steps against beta", svg(plot.time_against_beta, found), caption))
    sections = [Section(question, text) for question, text in answers(found).items()]
    is_settled = found.steps.kind == "estimated" and found.steps.high < math.inf
    tone = "good" if is_settled else "unsure"
    return Page(tone, title, [basis], [], charts, sections)


def _feasibility(result: Result) -> str:
    if result.fun < math.inf:  # A point that breaks a constraint has an infinite value.
        return f"The point meets the constraints to within {result.maxcv:.3g}."
    if math.isinf(result.maxcv):
        return "A constraint gives NaN or infinity at the point."
    return f"The point breaks a constraint by {result.maxcv:.3g}."


def _charts(result: Result, has_answer: bool) -> Iterator[Chart]:
    if np.isfinite(result.get("residuals", math.nan)).any():
        caption = "The band is their root mean square. A pattern means that the model is poor."
        yield Chart("Residuals", svg(plot.residuals, result), caption)
    if result.status != Status.INFEASIBLE and np.isfinite(result.history.fun).any():
        caption = "Where it is flat, the search was finding nothing lower."
        yield Chart("Convergence", svg(plot.convergence, result), caption)
    if has_answer and len(result.minima) > 1:
        caption = "Numbers count the descents that ended there. Hollow dots were not polished."
        yield Chart("The lowest minima", svg(plot.minima, result), caption)


def _point(result: Result, has_answer: bool) -> Section:
    layout = Layout(_floats(result.x))
    names = [layout.name(index) for index in range(min(layout.size, _MOST_ROWS))]
    table = {"Name": names, "Value": [f"{x:.10g}" for x in _first(layout, result.x)]}
    if is_fit := has_answer and "stderr" in result:
        table["Standard error"] = list(map(_error, _first(layout, result.stderr)))
    heading = "Parameters" if is_fit else "The best point" if has_answer else "Where it ended"
    rows = list(zip(*table.values(), strict=True))
    return Section(heading, _cut(layout.size), list(table), rows)


def _minima(result: Result) -> Section:
    rows = [
        (str(rank), f"{m.fun:.10g}", f"{m.found:,}", "yes" if m.converged else "no")
        for rank, m in enumerate(result.minima[:_MOST_ROWS], 1)
    ]
    return Section("Minima", _cut(len(result.minima)), ("Rank", "Value", "Found", "Polished"), rows)


def _cut(count: int) -> list[str]:
    text = f"These are the first {_MOST_ROWS} of {count:,}. The result holds them all."
    return [text] if count > _MOST_ROWS else []


def _floats(tree: Any) -> Any:
    """A loaded model holds its counters as integers, which are no parameters."""

    def is_float(leaf: Any) -> bool:
        return jnp.issubdtype(getattr(leaf, "dtype", type(leaf)), jnp.floating)

    return jax.tree.map(lambda leaf: leaf if is_float(leaf) else None, tree)


def _first(layout: Layout, tree: Any) -> list[float]:
    return layout.flatten(_floats(tree), "x")[:_MOST_ROWS].tolist()


def _error(stderr: float) -> str:
    if math.isnan(stderr):
        return "unknown"
    return "not determined" if math.isinf(stderr) else f"{stderr:.3g}"
