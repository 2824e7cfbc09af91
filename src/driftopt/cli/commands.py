"""The subcommands and their options."""

import contextlib
import sys
from typing import Annotated, Any, Literal

import typer

import driftopt
from driftopt.cli import inputs, output

app = typer.Typer(
    help="Find the global minimum of a non-convex function by Langevin dynamics.",
    add_completion=False,
    rich_markup_mode=None,
)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]


def _option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


@app.command(
    epilog="Exit codes: 0 success; 1 the search ended without it; 2 a wrong call; "
    "3 the objective raised an exception; 130 interrupted."
)
def minimize(
    problem: Annotated[
        str, typer.Argument(help="A built-in, as lennard-jones:26, or your own, as model.py:loss.")
    ],
    x0: Annotated[str | None, _option("The starting point.", "2,-3")] = None,
    bounds: Annotated[
        str | None, _option("A range for each coordinate, or one for all. 0: is open.", "0:1,-5:5")
    ] = None,
    scale: Annotated[str | None, _option("How far from x0 to look.", "1,100")] = None,
    target: Annotated[float | None, _option("Stop at the first value this low.")] = None,
    max_evals: Annotated[float | None, _option("A hard limit on evaluations.", "N")] = None,
    max_time: Annotated[float | None, _option("A limit on time.", "SECONDS")] = None,
    method: Annotated[Literal["hopping", "gld"], _option("By default, hopping.")] = "hopping",
    keep: Annotated[int | None, _option("For hopping: how many minima to look for.")] = None,
    step_size: Annotated[float | None, _option("For gld. By default it chooses.")] = None,
    beta: Annotated[float | None, _option("For gld. By default it chooses.")] = None,
    chains: Annotated[int | None, _option("How many chains run side by side.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Makes the run repeatable.")] = None,
    progress: Annotated[bool | None, _option("By default, only in a terminal.")] = None,
    as_json: AsJson = False,
) -> None:
    """Search for the global minimum of PROBLEM."""
    search = _method(method, keep=keep, step_size=step_size, beta=beta)
    region = _region(x0, bounds, scale)
    builtin = None if ".py" in problem else driftopt.problems.get(problem)
    if builtin is not None:
        region = builtin.region | region
        _check_dimension(region, builtin.dimension)
    elif x0 is None and bounds is None:
        raise ValueError("There is nowhere to start: give --x0, --bounds, or both.")
    try:
        with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
            result = driftopt.minimize(
                builtin.fun if builtin else inputs.load_function(problem),
                **region,
                method=search,
                target=target,
                max_evals=max_evals,  # type: ignore[arg-type]
                max_time=max_time,
                chains=chains,
                rng=seed,
                progress=progress,
            )
    except BaseException as error:
        if isinstance(partial := getattr(error, "result", None), driftopt.Result):
            output.show_result(partial, builtin, as_json=as_json)
        raise
    output.show_result(result, builtin, as_json=as_json)
    raise typer.Exit(0 if result.success else 1)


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


def _region(x0: str | None, bounds: str | None, scale: str | None) -> dict[str, Any]:
    region: dict[str, Any] = {}
    if x0 is not None:
        region["x0"] = inputs.read_numbers("--x0", x0)
    if bounds is not None:
        region["bounds"] = inputs.read_bounds(bounds)
        if len(region["bounds"]) == 1:
            region["bounds"] *= len(region.get("x0", [0]))
    if scale is not None:
        region["scale"] = inputs.read_numbers("--scale", scale)
    return region


def _check_dimension(region: dict[str, Any], dimension: int) -> None:
    if len(region.get("bounds", [])) == 1:
        region["bounds"] *= dimension
    for name in ("x0", "bounds"):
        if name in region and len(region[name]) != dimension:
            raise ValueError(f"--{name} has {len(region[name])} entries; give {dimension}.")
