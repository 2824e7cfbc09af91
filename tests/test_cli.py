"""The `driftopt` command, as it is typed. Most tests call `main`, to spare importing JAX anew."""

import importlib.metadata
import json
import math
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import driftopt
from driftopt.cli import main

MODEL = """\
import numpy as np

calls = 0

def loss(x):
    return float(np.sum((x - 0.25) ** 2))

def residuals(x):
    return x

def undefined(x):
    return np.nan

def bottomless(x):
    return -np.inf

def buggy(x):
    global calls
    calls += 1
    return loss(x) if calls < 20 else helper()

def helper():
    raise ValueError("no \\x1b[2Jdata")

if __name__ == "__main__":
    raise SystemExit("This block must not run.")
"""


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder that holds model.py."""
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL)


@pytest.fixture
def run(monkeypatch, capfd):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["driftopt", *shlex.split(line)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Outcome(ending.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def passed(run, monkeypatch):
    """The keywords that a command line hands to `driftopt.minimize`."""
    seen, minimize = {}, driftopt.minimize

    def spy(fun, **keywords):
        seen.update(keywords)
        return minimize(lambda x: 0.0, [0.0], max_evals=1)

    monkeypatch.setitem(vars(driftopt), "minimize", spy)

    def passed(line):
        assert run(f"minimize {line}").err == ""
        return seen

    return passed


def test_a_built_in_is_solved_and_shown_beside_its_optimum(run):
    code, out, err = run("minimize tilted-well:2 --seed 0")
    rows = dict(line.strip().split(": ", 1) for line in out.splitlines())
    assert (code, err) == (0, "")
    assert abs(float(rows["fun"])) < 1e-10
    assert rows["optimum"].startswith("0 (exact")


def test_json_holds_the_whole_result(run):
    outcome = run("minimize tilted-well:2 --seed 0 --json")
    result = outcome.json
    assert " ".join(result) == (
        "x fun status success message nfev njev nit path gradient precision noise nonfinite "
        "seconds method evidence minima optimum"
    )
    assert (outcome.code, result["success"], result["status"]) == (0, True, "EVIDENCE")
    assert (result["path"], result["optimum"]) == ("compiled", 0)
    assert result["method"]["name"] == "hopping"
    np.testing.assert_allclose(result["x"], [min(np.roots([4, 0, -4, 0.3]))] * 2, atol=1e-6)
    assert set(result["minima"][0]) == {"x", "fun", "found", "converged"}
    assert result["minima"][0]["x"] == result["x"]


def test_the_users_own_function_is_solved(run):
    outcome = run("minimize model.py:loss --x0 -2,3 --target 1e-10 --seed 0 --json")
    assert (outcome.code, outcome.json["status"]) == (0, "TARGET")
    np.testing.assert_allclose(outcome.json["x"], [0.25, 0.25], atol=1e-5)
    assert "optimum" not in outcome.json


def test_a_model_elsewhere_imports_its_neighbours_and_sees_none_of_our_options(run):
    Path("my fits").mkdir()
    Path("my fits/neighbour_of_fit.py").write_text("FLOOR = 7.0")
    Path("my fits/fit.py").write_text(
        "import argparse, neighbour_of_fit\n"
        "argparse.ArgumentParser().parse_args()\n"
        "loss = lambda x: neighbour_of_fit.FLOOR"
    )
    assert run("minimize 'my fits/fit.py:loss' --x0 1 --target 8 --json").json["fun"] == 7


def test_a_seed_repeats_a_run_and_json_reports_what_gld_chose(run):
    line = "minimize tilted-well:2 --method gld --max-evals 2e3 --json --seed "
    first, second, other = (run(line + seed).json | {"seconds": 0} for seed in "001")
    assert first == second != other
    assert first["method"]["name"] == "gld"
    assert 0 < first["method"]["step_size"] < 2 / 9


def test_a_search_that_ends_without_success_exits_with_1(run):
    outcome = run("minimize model.py:loss --x0 1,2 --max-evals 7 --json")
    assert (outcome.code, outcome.json["status"], outcome.json["nfev"]) == (1, "MAX_EVALS", 7)


@pytest.mark.parametrize(
    ("name", "status"), [("undefined", "NO_FINITE_VALUE"), ("bottomless", "UNBOUNDED")]
)
def test_json_has_null_for_numbers_that_are_not_finite(run, name, status):
    options = "--x0 1,2 --max-evals 1 --method gld --beta inf --json"
    result = run(f"minimize model.py:{name} {options}").json
    assert (result["status"], result["fun"], result["method"]["beta"]) == (status, None, None)


def test_progress_goes_to_stderr(run):
    outcome = run("minimize model.py:loss --x0 1,2 --max-evals 50 --progress --json")
    assert "evaluations" in outcome.err
    assert outcome.json["nfev"] <= 50


def test_without_json_what_the_objective_prints_stays_on_stdout(run):
    Path("chatty.py").write_text("loss = lambda x: print('called') or 1.0")
    assert run("minimize chatty.py:loss --x0 1 --max-evals 1").out.startswith("called\n")


@pytest.mark.parametrize(
    "typed",
    [
        "--x0 -2,3",
        "--x0=-2,3",
        "--x0 -2 3",
        "--x0 -2, 3",
        "--x0=-2, +3e0",
        "--x0 '-2, 3,'",
        "--x0 '[-2. 3.]'",
        "--x0 [-2, 3]",
        "--x0 '(-2,3)'",
        "--x0 \N{MINUS SIGN}2,3",
    ],
)
def test_x0_is_read_as_people_type_it(passed, typed):
    assert passed(f"{typed} model.py:loss --seed 1")["x0"] == [-2, 3]


@pytest.mark.parametrize(
    ("typed", "bounds"),
    [
        ("-5:5", [(-5, 5)]),
        ("-5 : 5", [(-5, 5)]),
        ("'(-5, 5)'", [(-5, 5)]),
        ("0:1,-5:5", [(0, 1), (-5, 5)]),
        ("0:1 -5:5", [(0, 1), (-5, 5)]),
        ("'0 : 1, -5: 5'", [(0, 1), (-5, 5)]),
        ("[0:1],[-5:5]", [(0, 1), (-5, 5)]),
        ("'[(0, 1), (-5, 5)]'", [(0, 1), (-5, 5)]),
        ("'[[0,1],[-5,5]]'", [(0, 1), (-5, 5)]),
        ("0: :1e-3", [(0, math.inf), (-math.inf, 1e-3)]),
        ("0:,:", [(0, math.inf), (-math.inf, math.inf)]),
        ("'[(0, None), (-inf, 3)]'", [(0, math.inf), (-math.inf, 3)]),
    ],
)
def test_bounds_are_read_as_people_type_them(passed, typed, bounds):
    assert passed(f"model.py:loss --bounds {typed}")["bounds"] == bounds


@pytest.mark.parametrize(
    ("line", "region"),
    [
        ("model.py:loss --x0 1,2 --bounds 0:5", {"x0": [1, 2], "bounds": [(0, 5)] * 2}),
        ("model.py:loss --x0 1 --bounds 0:5,0:6", {"x0": [1, 1], "bounds": [(0, 5), (0, 6)]}),
        ("model.py:loss --bounds 0:5 --dimension 3", {"bounds": [(0, 5)] * 3}),
        ("model.py:loss --x0 0 --scale 1,100", {"x0": [0, 0], "scale": [1, 100]}),
        ("double-well:3 --x0 1", {"x0": [1] * 3, "bounds": [(-3, 3)] * 3}),
        ("double-well:3 --x0 4 --bounds 0:5", {"x0": [4] * 3, "bounds": [(0, 5)] * 3}),
        ("lennard-jones:2 --bounds 1:3", {"bounds": [(1, 3)] * 6}),
    ],
)
def test_one_entry_stands_for_all_coordinates(passed, line, region):
    keywords = passed(line)
    assert {key: keywords[key] for key in keywords.keys() & {"x0", "bounds", "scale"}} == region


def test_every_option_reaches_the_search(passed):
    keywords = passed(
        "quadratic --method GLD --step-size 0.1 --beta 2 --max-drift 3 --polish --target -4 "
        "--max-evals 5e3 --max-time 6 --chains 7 --seed 0 --no-progress"
    )
    assert keywords == {
        "workers": 1,
        "checkpoint": None,
        "bounds": [(-5, 5)],
        "method": driftopt.GLD(0.1, 2, max_drift=3, polish=True),
        "target": -4,
        "max_evals": 5000,
        "max_time": 6,
        "chains": 7,
        "rng": 0,
        "progress": False,
    }
    assert passed("quadratic --keep 5")["method"] == driftopt.Hopping(keep=5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("maximize quadratic", "No such command"),
        ("minimize", "Missing argument"),
        ("minimize quadratic --max-eval 5", "--max-evals"),
        ("minimize quadratic --target low", "--target"),
        ("minimize quadratic --method newton", "--method"),
        ("minimize quadratic --seed -1", "--seed"),
        ("minimize quadratic --max-evals 0", "max_evals is 0"),
        ("minimize quadratic --beta 2", "--beta needs --method gld"),
        ("minimize quadratic --method gld --keep 2", "--keep needs --method hopping"),
        ("minimize quadratic --method gld --step-size -1", "step_size is -1"),
        ("minimize quadratic:2 --x0 1,2,3", "--x0 has 3 entries; give 2, or one for all"),
        ("minimize quadratic:3 --bounds 0:1,0:1", "--bounds has 2 entries; give 3"),
        ("minimize quadratic:3 --scale 1,2", "--scale has 2 entries; give 3"),
        ("minimize quadratic --dimension 3", "size after a colon"),
        ("minimize quadratic --x0 9", "outside its bounds"),
        ("minimize rastrign", "Did you mean 'rastrigin'"),
        ("minimize lennard-jones:21", "No optimum is stored"),
        ("minimize model:loss --x0 1", "write model.py:loss"),
        ("minimize model.py --x0 1", "as in model.py:loss"),
        ("minimize missing.py:loss --x0 1", "There is no file 'missing.py'"),
        ("minimize model.py:los --x0 1", "no function 'los'. It has: loss, residuals"),
        ("minimize model.py:calls --x0 1", "no function 'calls'"),
        ("minimize model.py:loss", "give --x0, --bounds, or both"),
        ("minimize model.py:loss --x0 1,,2", "--x0 has ''"),
        ("minimize model.py:loss --x0 one", "--x0 has 'one'"),
        ("minimize model.py:loss --x0 nan", "x0 is nan"),
        ("minimize model.py:loss --bounds -5,5", "give lower:upper"),
        ("minimize model.py:loss --bounds 0:1:2", "give lower:upper"),
        ("minimize model.py:loss --bounds 5:-5", "lower <= upper"),
        ("minimize model.py:residuals --x0 1,2 --json", "shape (2,)"),
    ],
)
def test_a_wrong_call_gets_one_line_and_exits_with_2(run, line, message):
    code, out, err = run(line)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("error: ")
    assert message in err


@pytest.mark.parametrize(
    "line",
    ["minimize {}", "minimize {}.py:f --x0 1", "minimize quadratic --x0 {}", "problems --{}"],
)
def test_what_the_user_typed_stays_text_in_an_error(run, line):
    code, _, err = run(line.format(shlex.quote("<b>\x1b\a\u202e{x}")))
    assert code == 2
    assert err.removesuffix("\n").isprintable()
    assert "<b>" in err


def test_rich_markup_in_a_name_is_shown_as_typed(run):
    assert "'[bold]x[red]'" in run("minimize [bold]x[red]").err


def test_a_bug_gets_the_users_own_traceback_and_the_best_so_far(run):
    outcome = run("minimize model.py:buggy --x0 1,2 --seed 0 --json")
    frames = [line for line in outcome.err.splitlines() if line.startswith("  File ")]
    assert outcome.code == 3
    assert [frame.split()[-1] for frame in frames] == ["buggy", "helper"]
    assert outcome.err.endswith("ValueError: no \\x1b[2Jdata\n")
    assert outcome.json["status"] == "INTERRUPTED"
    assert outcome.json["fun"] <= 0.75**2 + 1.75**2


@pytest.mark.parametrize(
    ("source", "last_line"),
    [
        ("def loss(x:", "SyntaxError"),
        ("import no_such_module", "ModuleNotFoundError"),
        ("def loss(x): raise EOFError('truncated')", "EOFError: truncated"),
        ("def loss(x): raise BrokenPipeError(32, 'solver')", "BrokenPipeError"),
        ("def loss(x): raise SystemExit(0)", "SystemExit: 0"),
        ("import driftopt\ndef loss(x): driftopt.GLD(beta=0)", "ValueError: beta is 0"),
    ],
)
def test_any_failure_of_the_users_code_exits_with_3(run, source, last_line):
    Path("broken.py").write_text(source)
    code, _, err = run("minimize broken.py:loss --x0 1")
    assert code == 3
    assert "broken.py" in next(line for line in err.splitlines() if line.startswith("  File "))
    assert err.splitlines()[-1].startswith(last_line)


def test_problems_lists_every_family_by_a_name_that_works(run):
    rows, table = run("problems --json").json, run("problems")
    assert [row["name"].partition(":")[0] for row in rows] == list(driftopt.problems.FAMILIES)
    assert (rows[0]["dimension"], rows[0]["optimum"]) == (39, -44.326801)
    assert table.code == 0
    for row in rows:
        assert driftopt.problems.get(row["name"]).dimension == row["dimension"]
        assert f"\n{row['name']} " in table.out


@pytest.mark.parametrize("line", ["", "-h", "--help", "minimize -h", "problems --help"])
def test_help_is_there_however_it_is_asked_for(run, line):
    code, out, _ = run(line)
    assert code == 0
    assert out.startswith("Usage: driftopt")


def test_version_is_the_installed_one(run):
    assert run("--version") == (0, f"driftopt {importlib.metadata.version('driftopt')}\n", "")


def test_diagnose_answers_in_words_and_in_json(run):
    line = "diagnose tilted-well --x0 1 --target 0.1 --beta 4 --seed 0"
    text, data = run(f"{line} --out found.zip --report first.html"), run(f"{line} --json")
    assert text.out == f"{driftopt.Diagnosis.load('found.zip')}\n"
    assert run("report found.zip --title tilted-well").code == 0
    assert Path("found.html").read_bytes() == Path("first.html").read_bytes()
    assert (text.code, text.err, data.code) == (0, "", 0)
    advice = data.json["advice"]
    assert (advice["beta"], advice["steps"]["kind"]) == (4, "estimated")
    assert f"GLD(step_size={advice['step_size']:.3g}, beta=4)" in text.out
    assert data.json["barrier"]["value"] == pytest.approx(0.7171, abs=1e-3)
    assert data.json["assumptions"]["holder"]["status"] == "refuted"


def test_diagnose_exits_with_1_if_it_can_only_bound_the_steps(run):
    outcome = run("diagnose tilted-well --x0 1 --target 1e-15 --budget 1e5 --json")
    assert (outcome.code, outcome.json["advice"]["steps"]["high"]) == (1, None)


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("model.py:loss", 2, "error: There is nowhere to start"),
        ("model.py:loss --x0 1 --target 5", 2, "error: The chains would start"),
        ("model.py:buggy --x0 1,2,3,4,5,6", 3, "ValueError: no "),
    ],
)
def test_diagnose_fails_as_minimize_does(run, line, code, message):
    outcome = run(f"diagnose {line}")
    assert (outcome.code, outcome.out) == (code, "")
    assert message in outcome.err


@pytest.mark.parametrize(
    "arguments",
    [
        ["-c", "import driftopt"],
        ["-m", "driftopt", "--help"],
        [Path(sysconfig.get_path("scripts"), "driftopt"), "minimize", "--help"],
    ],
    ids=["import", "module", "script"],
)
def test_importing_and_help_load_nothing_heavy(arguments):
    report = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    modules = {line.rpartition("|")[2].strip() for line in report.stderr.splitlines()}
    assert "driftopt" in modules
    assert not modules & {"jax", "numpy", "scipy", "matplotlib", "jinja2"}


@pytest.mark.skipif(os.name != "posix", reason="It needs signals and the C library.")
def test_ctrl_c_prints_the_best_so_far_as_json_whatever_else_was_printed():
    Path("slow.py").write_text(
        "import ctypes, itertools, os, signal, sys, time\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.\n"
        "print('from an import')\n"
        "calls = itertools.count()\n"
        "def loss(x):\n"
        "    if next(calls):\n"
        "        os.system('echo from a child')\n"
        "        ctypes.CDLL(None).puts(b'from C')\n"
        "        print('from a handle', file=sys.__stdout__)\n"
        "        print('waiting', flush=True)\n"
        "        for _ in range(600): time.sleep(0.1)\n"
        "    return float(x @ x)\n"
    )
    command = [sys.executable, *shlex.split("-m driftopt minimize slow.py:loss --x0 1,2 --json")]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        before = "".join(iter(lambda: process.stderr.readline() or "waiting\n", "waiting\n"))
        process.send_signal(signal.SIGINT)
        outcome = Outcome(process.wait(), process.stdout.read(), before + process.stderr.read())
    assert (outcome.code, outcome.json["status"], outcome.json["fun"]) == (130, "INTERRUPTED", 5)
    assert sorted(outcome.err.splitlines()) == [
        f"from {source}" for source in ("C", "a child", "a handle", "an import")
    ]


def test_a_checkpoint_is_continued_and_out_saves_the_result(run):
    line = "minimize model.py:loss --x0 3,3 --seed 0 --checkpoint run.zip --out best.zip --json"
    assert run(f"{line} --max-evals 20").json["nfev"] == 20
    finished = run(line).json
    assert finished["evidence"]["agreeing"] >= 4
    assert driftopt.load("best.zip").x.tolist() == finished["x"]
    assert run(line.replace("loss", "bottomless")).code == 2


@pytest.mark.parametrize("command", ["minimize", "diagnose"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out missing/best.zip", "--out"),
        ("--out model.py", "in use"),
        ("--report missing/page.html", "--report"),
        ("--report .", "--report"),
        ("--report model.py", "ends in .html"),
        ("--report model.py/page.html", "cannot be written"),
        (f"--report {'x' * 300}.html", "cannot be written"),
        (f"--out {'x' * 250}.zip", "cannot be written"),  # Saving needs a longer name.
        ("--out page.html --report ./page.html", "in use"),
    ],
    ids=lambda text: text[:40],
)
def test_a_place_that_cannot_be_written_is_refused_first(run, command, options, message):
    outcome = run(f"{command} model.py:buggy --x0 1 {options}")
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err
    assert (os.listdir(), Path("model.py").read_text()) == (["model.py"], MODEL)


def test_a_checkpoint_is_reported_and_never_replaced(run):
    line = "minimize model.py:loss --x0 3,3 --seed 0 --max-evals 20 --checkpoint"
    assert "in use" in run(f"{line} run.html --report run.html").err
    fun = run(f"{line} run.html --out {Path.cwd() / 'run.html'} --json").json["fun"]
    assert b"checkpoint.json" in Path("run.html").read_bytes()
    assert run("report run.html").code == 2
    assert run("report run.html --out page.html") == (0, f"{Path.cwd() / 'page.html'}\n", "")
    assert f"so far is {fun:.10g}" in Path("page.html").read_text()


def test_a_script_that_changes_folder_does_not_move_the_files(run):
    Path("data").mkdir()
    Path("mover.py").write_text("import os\nos.chdir('data')\nloss = lambda x: 7.0")
    assert run("minimize mover.py:loss --x0 1 --target 8 --out r.zip --checkpoint r.zip").code == 0
    assert (os.listdir(), driftopt.load("../r.zip").fun) == ([], 7)


def test_a_message_that_quotes_the_users_code_stays_text(run, monkeypatch):
    result = driftopt.minimize(lambda x: 0.0, [0.0], max_evals=1)
    result.message = "no \x1b[2Jdata"
    monkeypatch.setitem(vars(driftopt), "minimize", lambda *_, **__: result)
    assert r"no \x1b[2Jdata" in run("minimize model.py:loss --x0 1").out


def test_a_search_that_raises_still_gets_its_report(run):
    outcome = run("minimize model.py:buggy --x0 1,2,3,4,5,6 --report page.html --json")
    assert outcome.code == 3
    assert f"so far is {outcome.json['fun']:.10g}" in Path("page.html").read_text()


def test_a_report_that_fails_after_the_search_loses_no_result(run):
    Path("pages").mkdir()
    Path("tidy.py").write_text("import os\nos.rmdir('pages')\nloss = lambda x: 7.0")
    outcome = run(
        "minimize tidy.py:loss --x0 1 --target 8 --out r.zip --report pages/r.html --json"
    )
    assert (outcome.code, outcome.json["fun"], driftopt.load("r.zip").fun) == (2, 7, 7)
    assert outcome.err.count("\n") == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [("none.zip", "Cannot read"), (".", "Cannot read"), ("model.py", "damaged")],
)
def test_only_a_result_can_be_reported(run, name, message):
    outcome = run(f"report {name} --out page.html")
    assert (outcome.code, os.listdir()) == (2, ["model.py"])
    assert message in outcome.err


def test_workers_run_the_users_file_and_return_its_traceback(run):
    assert run("minimize model.py:loss --x0 3,3 --workers 2 --target 1e-9").code == 0
    outcome = run("minimize model.py:buggy --x0 3,3 --workers 2")
    assert outcome.code == 3
    assert "in helper" in outcome.err


def test_a_closed_pipe_ends_it_quietly_and_loses_no_file(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-u", "-m", "driftopt", "minimize", "quadratic", "--max-evals", "1"]
    with open(writer, "w") as closed:
        ended = subprocess.run(
            [*command, "--out", tmp_path / "run.zip"], stdout=closed, stderr=subprocess.PIPE
        )
    assert (ended.returncode, ended.stderr) == (141, b"")
    assert driftopt.load(tmp_path / "run.zip").nfev == 1
