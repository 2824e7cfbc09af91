"""A live line on standard error. Rich's thread reads the ledger, so the run pays nothing."""

from collections.abc import Generator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from driftopt.objective.ledger import Ledger, is_infeasible


@contextmanager
def show_progress(ledger: Ledger, wanted: bool | None) -> Generator[None]:
    """Show progress while the block runs; if `wanted` is None, only in a terminal or notebook."""
    console = None if wanted is False else Console(stderr=True)
    if console is None or not (wanted or console.is_terminal or console.is_jupyter):
        yield
        return

    def line() -> Table:
        spent = max(ledger.nfev / ledger.max_evals, ledger.seconds / ledger.max_time)
        value, x = ledger.leader
        best = "no value yet" if x is None else f"best {value:.10g}"
        if ledger.rank and is_infeasible(value):
            best = "no feasible point yet"
        row = Table.grid(padding=(0, 2))
        cost = f"{ledger.nfev:,} evaluations, {ledger.seconds:.1f} s"
        row.add_row(ProgressBar(1, spent, width=20), best, cost)
        return row

    # What the objective prints must still go to standard output, which may be a file.
    with Live(console=console, get_renderable=line, transient=not wanted, redirect_stdout=False):
        yield
