"""A diagnosis in plain words. It computes nothing that is not a change of units."""

import math
import textwrap
from collections.abc import Iterator

from driftopt.analysis.diagnosis.forecast import Forecast
from driftopt.analysis.diagnosis.measurements import Measurements
from driftopt.analysis.estimate import Estimate

_WIDTH = 100


def describe(found: Measurements) -> str:
    return "\n\n".join(
        "\n".join([question, *map(_wrapped, paragraphs)])
        for question, paragraphs in answers(found).items()
    )


def answers(found: Measurements) -> dict[str, list[str]]:
    """Each question, with the paragraphs that answer it."""
    sections = {
        "What is the target?": _target,
        "Which beta and step size?": _advice,
        "How many steps for 95%?": _steps,
        "How high is the barrier?": _barrier,
        "Which assumptions hold?": _assumptions,
        "What does Theorem 15 guarantee?": _guarantee,
    }
    return {question: list(answer(found)) for question, answer in sections.items()}


def headline(found: Measurements) -> tuple[str, str]:
    """The answer in one sentence, and what it rests on."""
    steps, setting = found.steps, f"That is for a chance of 95%, with {_call(found.advice)}."
    if steps.kind == "lower bound":
        return (
            f"Langevin dynamics needs at least {_number(steps.low)} steps to reach the target.",
            f"{setting} Too few chains arrived to say how many more, and it may be far more.",
        )
    about = "within about" if steps.value < math.inf else "in"
    count = f"{about} {_number(steps.value)} step{'s' * (steps.value != 1)}"
    basis = "measured" if found.advice.hits else "extrapolated from hotter runs"
    return (
        f"Langevin dynamics reaches the target {count}.",
        f"{setting} It is {basis}, and may be {_interval(steps)}.",
    )


def _target(found: Measurements) -> Iterator[str]:
    start = "anywhere in the region" if found.random_starts else "at x0"
    yield (
        f"A value of {found.target:.10g} or less, for chains that start {start}. The minimum is "
        f"at most {found.minimum.value:.10g} [bounded by a search of "
        f"{found.search_evaluations:,} evaluations]."
    )


def _advice(found: Measurements) -> Iterator[str]:
    advice, fastest = found.advice, found.fastest
    if advice is not fastest:
        yield f"At the beta asked for, {_call(advice)} [estimated]."
    if fastest.steps.kind == "lower bound":
        yield (
            f"No setting got 95% of its chains there in the {found.trial_steps:,} steps of these "
            "trials. Give a higher target or a larger budget, or use minimize's default method, "
            f"which alternates hot and cold. The figures below are for {_call(advice)}."
        )
    elif advice is fastest:
        yield f"{_call(advice)} is the fastest that the trials found [estimated]."
    else:
        yield f"The fastest is {_call(fastest)}, which takes {_count(fastest.steps)}."
    if advice.step_size == found.stable_step_size:
        yield (
            "That is the largest step that is stable around the minimum [estimated]. Larger ones "
            "were not tried, and on a rippled landscape they can be faster."
        )
    if not found.compiled:
        yield (
            "The objective ran as plain Python. Written with jax.numpy, or given jit=True, it "
            "would get far more trials in less time."
        )


def _steps(found: Measurements) -> Iterator[str]:
    advice = found.advice
    yield f"One chain takes {_count(advice.steps)}. The mean is {_count(advice.mean_steps)}."
    if advice.hits is None:
        yield (
            "This beta is too cold to wait for chains to cross the barrier, so those figures are "
            f"extrapolated by Arrhenius's law from {len(advice.hotter_betas)} hotter runs, at "
            f"betas from {advice.hotter_betas[0]:.3g} to {advice.hotter_betas[-1]:.3g}."
        )
        return
    censored, diverged = advice.hits.censored, advice.hits.diverged.sum()
    yield (
        f"Of {len(censored):,} fresh chains, {(~censored).sum():,} arrived within "
        f"{advice.hits.steps.max():,} steps{f', and {diverged:,} diverged' if diverged else ''}."
    )


def _barrier(found: Measurements) -> Iterator[str]:
    height, beta = found.barrier.value, found.advice.beta
    depth = beta * (found.target - found.minimum.value)
    if height == 0:
        yield "There is none: the target is downhill from the starts tried [bounded by a path]."
    elif height == math.inf:
        yield "Unknown: every path tried met NaN or infinity."
    else:
        yield (
            f"At most {height:.3g} [bounded by a path], which is {beta * height:.3g} kT at this "
            "beta, where kT is 1 / beta. Each kT multiplies the wait to cross by about e."
        )
    if activation := found.advice.activation:
        yield f"The hotter runs slow down as if it were {activation} [estimated]."
    heat = found.dimension / 2
    verdict = "so chains seldom dip into it" if depth < heat else "so it is easy to enter"
    yield (
        f"The target is at least {depth:.3g} kT deep [bounded], and heat holds a chain about "
        f"{heat:g} kT above a round minimum, {verdict}."
    )
    if found.poincare:
        mark = "solved" if found.poincare.kind == "solved" else "bounded"
        yield f"The Poincaré constant at this beta is {found.poincare} [{mark}]."
    else:
        yield f"The Poincaré constant was not computed. {found.omissions['poincare']}"


def _assumptions(found: Measurements) -> Iterator[str]:
    if found.assumptions is None:
        yield f"They were not checked. {found.omissions['assumptions']}"
        return
    for finding in found.assumptions.holder, found.assumptions.dissipativity:
        yield f"{str(finding).removesuffix('.')} [estimated]."
    yield (
        "Sampling can refute an assumption, and cannot prove one. Assumption 1, on the potential, "
        "was not checked. Assumptions 4 and 5 are about noisy gradients, and these are exact."
    )


def _guarantee(found: Measurements) -> Iterator[str]:
    if (terms := found.guarantee) is None:
        yield f"Nothing. {found.omissions['guarantee']}"
        return
    known = "Assumption 1" if terms.poincare else "Assumption 1 and the Poincaré constant"
    yield (
        f"For a chance of 80% it asks for a beta of {terms.beta:.3g} [estimated], and for at least "
        f"10^{terms.log10_steps:.1f} steps of size at most 10^{terms.log10_step_size:.1f} "
        f"[bounded]. That takes the best case for {known}, and rests on estimated constants, so "
        "it is uncertified."
    )
    if found.log10_slack is not None:
        yield (
            f"It is at least 10^{found.log10_slack:.1f} times what the fastest setting was "
            "measured to need [bounded]."
        )


def _call(forecast: Forecast) -> str:
    return f"GLD(step_size={forecast.step_size:.3g}, beta={forecast.beta:.3g})"


def _count(steps: Estimate) -> str:
    if steps.kind == "lower bound":
        return f"at least {_number(steps.low)} steps [bounded]"
    return (
        f"{_number(steps.value)} step{'s' * (steps.value != 1)} [{steps.kind}: {_interval(steps)}]"
    )


def _interval(steps: Estimate) -> str:
    if steps.high == math.inf:  # As when some chains had yet to arrive.
        return f"{_number(steps.low)} or more"
    return f"{_number(steps.low)} to {_number(steps.high)}"


def _number(value: float) -> str:
    if value == math.inf:
        return "over 1e308"
    return f"{float(f'{value:.3g}'):,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"


def _wrapped(paragraph: str) -> str:
    return textwrap.fill(paragraph, _WIDTH, initial_indent="  ", subsequent_indent="  ")
