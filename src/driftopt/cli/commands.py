"""The subcommands and their options."""

from pathlib import Path
from typing import Annotated, Any, Literal
lazy from importlib import metadata

import typer

import driftopt
from driftopt.cli import failures, files, inputs, output
lazy from driftopt import report as pages

app = typer.Typer(
    help="Find the global minimum of a non-convex function by Langevin dynamics.",
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(text: str, metavar: str, **settings: Any) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False, **settings)


ProblemName = Annotated[
    str,
    typer.Argument(
        metavar="PROBLEM", help="A built-in, as lennard-jones:26, or your own, as model.py:loss."
    ),
]
Start = Annotated[str | None, _option("The starting point.", "2,-3")]
Bounds = Annotated[
    str | None, _option("A range for each coordinate. A side left out is open.", "0:1,-5:")
]
Scale = Annotated[str | None, _option("How far from x0 to look.", "1,100")]
Dimension = Annotated[int | None, _option("How many coordinates, if no list shows it.", "N", min=1)]
Seed = Annotated[int | None, _option("Makes the run repeatable.", "N", min=0)]
Out = Annotated[Path | None, _option("Save the result here.", "FILE")]
Report = Annotated[Path | None, _option("Write a report here.", "FILE.html")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"driftopt {metadata.version('driftopt')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command(
    epilog="One entry in --x0, --bounds or --scale stands for all coordinates.\n\n"
    "Exit codes: 0 success; 1 the search ended without it; 2 a wrong call; "
    "3 your code raised an exception; 130 or 143 interrupted."
)
def minimize(
    problem: ProblemName,
    x0: Start = None,
    bounds: Bounds = None,
    scale: Scale = None,
    dimension: Dimension = None,
    target: Annotated[float | None, _option("Stop at the first value this low.", "VALUE")] = None,
    max_evals: Annotated[float | None, _option("A hard limit on evaluations.", "N")] = None,
    max_time: Annotated[float | None, _option("A limit on time.", "SECONDS")] = None,
    method: Annotated[
        Literal["hopping", "gld"],
        _option("By default, hopping.", "hopping|gld", case_sensitive=False),
    ] = "hopping",
    keep: Annotated[int | None, _option("For hopping: how many minima to look for.", "N")] = None,
    step_size: Annotated[float | None, _option("For gld. By default it chooses.", "VALUE")] = None,
    beta: Annotated[float | None, _option("For gld. By default it chooses.", "VALUE")] = None,
    max_drift: Annotated[
        float | None, _option("For gld: the most that the gradient moves a coordinate.", "VALUE")
    ] = None,
    polish: Annotated[
        bool | None, typer.Option("--polish", help="For gld: end with a descent.")
    ] = None,
    chains: Annotated[int | None, _option("How many chains run side by side.", "N")] = None,
    seed: Seed = None,
    workers: Annotated[int | None, _option("Processes, or -1 for one for each core.", "N")] = None,
    scheduler: Annotated[str | None, _option("A Dask cluster to use.", "ADDRESS")] = None,
    checkpoint: Annotated[
        Path | None, _option("Keep the search here. The same command resumes it.", "FILE")
    ] = None,
    out: Out = None,
    report: Report = None,
    progress: Annotated[bool | None, typer.Option(help="By default, only in a terminal.")] = None,
    as_json: AsJson = False,
) -> None:
    """Search for the global minimum of PROBLEM."""

    def deliver(result: driftopt.Result) -> None:
        try:
            output.show_result(result, builtin, as_json=as_json)
        finally:  # A closed pipe must not lose it.
            destinations.keep(result)

    with failures.reported():
        search = _method(
            method, keep=keep, step_size=step_size, beta=beta, max_drift=max_drift, polish=polish
        )
        builtin = _builtin(problem)
        region = inputs.read_region(builtin, x0, bounds, scale, dimension)
        destinations = files.Destinations(problem, out, report, checkpoint)
        try:
            with output.stdout_diverted(as_json), inputs.open_workers(workers, scheduler) as pool:
                result = driftopt.minimize(
                    builtin.fun if builtin else inputs.load_function(problem),
                    **region,
                    method=search,
                    target=target,
                    max_evals=max_evals,  # People write 1e5.
                    max_time=max_time,
                    chains=chains,
                    rng=seed,
                    progress=progress,
                    workers=pool,
                    checkpoint=destinations.checkpoint,
                )
        except BaseException as error:
            if isinstance(partial := getattr(error, "result", None), driftopt.Result):
                deliver(partial)
            raise
        deliver(result)
    raise typer.Exit(0 if result.success else 1)


@app.command(
    epilog="One entry in --x0, --bounds or --scale stands for all coordinates.\n\n"
    "Exit codes: 0 success; 1 the steps could only be bounded; 2 a wrong call; "
    "3 your code raised an exception; 130 interrupted."
)
def diagnose(
    problem: ProblemName,
    x0: Start = None,
    bounds: Bounds = None,
    scale: Scale = None,
    dimension: Dimension = None,
    target: Annotated[
        float | None, _option("The value to reach. By default, just above the minimum.", "VALUE")
    ] = None,
    beta: Annotated[float | None, _option("Forecast for this beta too.", "VALUE")] = None,
    step_size: Annotated[float | None, _option("Keep to this step size.", "VALUE")] = None,
    budget: Annotated[float | None, _option("About the most Langevin steps to take.", "N")] = None,
    seed: Seed = None,
    out: Out = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Say how long Langevin dynamics needs on PROBLEM, at which settings, and why."""
    with failures.reported():
        builtin = _builtin(problem)
        region = inputs.read_region(builtin, x0, bounds, scale, dimension)
        destinations = files.Destinations(problem, out, report)
        with output.stdout_diverted(as_json):
            found = driftopt.diagnose(
                builtin.fun if builtin else inputs.load_function(problem),
                **region,
                target=target,
                beta=beta,
                step_size=step_size,
                budget=budget,  # People write 1e8.
                rng=seed,
            )
        try:
            output.show_diagnosis(found, as_json=as_json)
        finally:
            destinations.keep(found)
    raise typer.Exit(1 if found.steps.kind == "lower bound" else 0)


@app.command()
def report(
    result: Annotated[
        Path, typer.Argument(metavar="RESULT", help="A file from --out, --checkpoint or save().")
    ],
    out: Annotated[Path | None, _option("By default, RESULT with .html.", "FILE.html")] = None,
    title: Annotated[str | None, _option("By default, the name of RESULT.", "TEXT")] = None,
) -> None:
    """Write a saved result or diagnosis as one HTML page."""
    with failures.reported():
        page = files.free_page("--out", out or result.parent / f"{result.stem}.html", result)
        with files.writing(page):
            pages.write(result, page, title=title)
    print(output.printable(str(page)))


@app.command()
def problems(as_json: AsJson = False) -> None:
    """List the built-in problems and their known optima."""
    output.show_problems(driftopt.problems.FAMILIES, as_json=as_json)


def _method(name: str, **settings: Any) -> Any:
    given = {key: value for key, value in settings.items() if value is not None}
    for key in given:
        if (owner := "hopping" if key == "keep" else "gld") != name:
            raise ValueError(f"--{key.replace('_', '-')} needs --method {owner}.")
    return (driftopt.GLD if name == "gld" else driftopt.Hopping)(**given)


def _builtin(name: str) -> driftopt.problems.Problem | None:
    if inputs.is_file_reference(name):
        return None
    family, _, size = name.partition(":")
    if family not in driftopt.problems.FAMILIES and size.isidentifier():
        raise ValueError(f"{name!r} is not a built-in. For your own, write {family}.py:{size}.")
    return driftopt.problems.get(name)
