"""Reports, saved diagnoses, and what a notebook shows."""

import dataclasses
import functools
import html
import http.server
import json
import math
import os
import re
import shutil
import subprocess
import threading
import zipfile
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
import pytest

import driftopt
from driftopt import Diagnosis, Result, Status, report
from driftopt.display import html_table

MARKUP = '"></title><img src="/leak"><script>document.title="ran"</script> $a_$ {{ 1 }}'
T = np.linspace(0, 1, 20)
Y = 3 * T + 1 + 0.1 * np.cos(40 * T)


class Page(HTMLParser):
    """The text of each kind of element, and the cells of each row."""

    def __init__(self, text):
        super().__init__()
        self.texts, self.rows, self.tag = {}, [], None
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tag = tag
        self.texts.setdefault(tag, [])
        if tag == "tr":
            self.rows.append([])

    def handle_endtag(self, tag):
        self.tag = None

    def handle_data(self, text):
        if self.tag:
            self.texts[self.tag].append(text)
        if self.tag in ("th", "td"):
            self.rows[-1].append(text)

    def row(self, label):
        return next(cells for first, *cells in self.rows if first == label)


@pytest.fixture(scope="module")
def fit():
    """A line whose intercept is split in two, so that only its slope is determined."""
    line = lambda p: p[MARKUP] * T + p["parts"].sum() - Y
    return driftopt.least_squares(line, {MARKUP: 1.0, "parts": np.zeros(2)}, max_evals=300, rng=0)


@pytest.fixture(scope="module")
def diagnosis():
    well = lambda p: (p["w"] ** 2 - 1) ** 2 + 0.3 * p["w"]
    return driftopt.diagnose(well, {"w": 1.0}, target=-0.2, beta=60, jit=True, budget=2e7, rng=0)


@pytest.fixture(scope="module")
def plain():
    return driftopt.minimize(lambda x: -2.5, [1.0, 2.0], max_evals=1)


def test_a_fit_shows_its_parameters_with_their_errors(fit):
    page = Page(report.html(fit))
    (slope, _), covariance = np.polyfit(T, Y, 1, cov=True)
    value, error = map(float, page.row(MARKUP))
    assert value == pytest.approx(slope, rel=1e-6)
    assert error == pytest.approx(math.sqrt(covariance[0, 0]), rel=5e-3)
    assert page.row("parts[0]")[1] == page.row("parts[1]")[1] == "not determined"
    assert "sum of squares" in page.texts["h1"][0]
    assert {"Residuals", "Convergence"} <= set(page.texts["h2"])


def test_a_file_gives_the_same_page_whatever_matplotlibs_settings(fit, tmp_path):
    fit.save(tmp_path / "fit.zip")
    with matplotlib.rc_context({"text.usetex": True, "lines.linewidth": 9}):
        written = report.write(tmp_path / "fit.zip", tmp_path / "fit.html").read_text()
        assert matplotlib.rcParams["lines.linewidth"] == 9
    assert written == report.html(fit, title="fit.zip")
    ids = re.findall(r' id="([^"]+)"', written)
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (Status.TARGET, "reached its target, with a value of -2.5"),
        (Status.EVIDENCE, "is -2.5, and independent runs agree"),
        (Status.MAX_TIME, "stopped early. The lowest value so far is -2.5"),
        (Status.MISMATCH, "cannot be trusted"),
        (Status.UNBOUNDED, "no minimum"),
    ],
)
def test_the_headline_claims_only_what_the_status_supports(plain, status, words):
    page = Page(report.html(Result(plain, status=status)))
    assert words in page.texts["h1"][0]
    assert page.row("x[1]") == ["2"]


def test_a_search_that_found_nothing_has_no_figures():
    page = Page(report.html(driftopt.minimize(lambda x: math.nan, [1.0], max_evals=1)))
    assert page.texts["h1"] == ["There is no answer: no finite value was found."]
    assert "svg" not in page.texts


def test_constraints_are_reported_as_met_or_broken(plain):
    met = Page(report.html(Result(plain, maxcv=2e-9)))
    broken = Page(report.html(Result(plain, maxcv=0.5, fun=math.inf, status=Status.INFEASIBLE)))
    assert "The point meets the constraints to within 2e-09." in met.texts["p"]
    assert "The point breaks a constraint by 0.5." in broken.texts["p"]
    assert broken.texts["h1"][0].startswith("There is no answer")
    early = Page(report.html(Result(plain, maxcv=0.5, fun=math.inf, status=Status.INTERRUPTED)))
    assert early.texts["h1"] == ["The search stopped before it had an answer."]
    assert "The point breaks a constraint by 0.5." in early.texts["p"]


def test_a_point_that_is_no_answer_is_not_blamed_for_constraints_that_it_meets():
    def lead(fun, constraint):
        constraints = {"type": "ineq", "fun": constraint}
        result = driftopt.minimize(fun, [1.0], constraints=constraints, max_evals=1)
        return Page(report.html(result)).texts["p"][-1]

    assert lead(lambda x: -math.inf, lambda x: 1.0).startswith("The point meets")
    assert lead(lambda x: 0.0, lambda x: math.nan).startswith("A constraint gives NaN")


def test_a_noisy_value_is_called_an_estimate_at_the_top(plain):
    lead = Page(report.html(Result(plain, noise=0.25))).texts["p"][2]
    assert lead == "Calls vary by about 0.25, so this value is only an estimate."


def test_a_long_list_of_minima_says_that_it_is_cut_short(plain):
    page = Page(report.html(Result(plain, minima=plain.minima * 201)))
    assert "These are the first 200 of 201. The result holds them all." in page.texts["p"]


def test_a_large_model_is_cut_short_and_its_counters_are_no_parameters(plain):
    page = Page(report.html(Result(plain, x={"count": np.array(7), "w": np.ones((100, 100))})))
    assert "These are the first 200 of 10,000. The result holds them all." in page.texts["p"]
    assert [page.rows[-200][0], page.rows[-1][0]] == ["w[0, 0]", "w[1, 99]"]


def test_a_report_replaces_no_result_or_script(plain, tmp_path):
    plain.save(saved := tmp_path / "run.html")
    for path, reason in (saved, "holds a result"), (tmp_path / "model.py", r"ends in \.html"):
        with pytest.raises(ValueError, match=reason):
            report.write(saved, path)
    assert driftopt.load(saved).fun == -2.5
    with pytest.raises(TypeError, match="source is a dict"):
        report.html({})


def test_a_diagnosis_leads_with_its_steps_and_says_they_are_extrapolated(diagnosis):
    page = Page(report.html(diagnosis))
    assert f"within about {diagnosis.steps.value:.3g} steps" in page.texts["h1"][0]
    assert "extrapolated" in page.texts["p"][1]
    assert page.texts["h2"][:3] == [
        "When chains arrive",
        "Steps against beta",
        "What is the target?",
    ]
    steps = diagnosis.steps_by_beta
    assert set(steps) == {diagnosis.fastest.beta, *diagnosis.advice.hotter_betas, 60}
    assert [each.kind for each in steps.values()][-2:] == ["estimated", "extrapolated"]


def test_steps_with_no_upper_limit_are_said_to_have_none(diagnosis):
    forecast = dataclasses.replace(diagnosis.fastest, steps=driftopt.Estimate(50, 40, math.inf))
    text = report.html(dataclasses.replace(diagnosis, advice=forecast, fastest=forecast))
    assert "It is measured, and may be 40 or more." in text
    assert "50 steps [estimated: 40 or more]" in text
    assert '<header class="unsure">' in text


@pytest.mark.parametrize("asked", [True, False], ids=["a beta", "no beta"])
def test_a_saved_diagnosis_comes_back_whole(diagnosis, tmp_path, asked):
    found = diagnosis if asked else Diagnosis(**vars(diagnosis) | {"advice": diagnosis.fastest})
    found.save(tmp_path / "found.zip")
    loaded = Diagnosis.load(tmp_path / "found.zip")
    assert str(loaded) == str(found)
    assert (loaded.x, loaded.method, loaded.steps) == (found.x, found.method, found.steps)
    np.testing.assert_equal(vars(loaded.fastest.hits), vars(found.fastest.hits))


def test_a_model_in_a_diagnosis_comes_back_as_a_dict(diagnosis, plain, tmp_path):
    class Model(NamedTuple):
        weights: np.ndarray
        activation: object

    model = Model(np.eye(2, dtype=np.float32), np.tanh)
    Diagnosis(**vars(diagnosis) | {"x": model}).save(tmp_path / "found.zip")
    x = Diagnosis.load(tmp_path / "found.zip").x
    np.testing.assert_array_equal(x["weights"], model.weights, strict=True)
    assert x["activation"] is None
    plain.save(tmp_path / "result.zip")
    with pytest.raises(ValueError, match=r"driftopt\.load"):
        Diagnosis.load(tmp_path / "result.zip")


def test_a_file_that_names_another_class_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "odd.zip", "w") as file:
        file.writestr("result.json", '{"format": 1}')
        file.writestr("diagnosis.json", '{"record": "Path", "fields": {}}')
    with pytest.raises(ValueError, match="damaged"):
        report.html(tmp_path / "odd.zip")


def test_a_notebook_shows_the_printed_text_as_text(fit, diagnosis):
    assert Page(html_table({MARKUP: MARKUP})).rows == [[MARKUP, MARKUP]]
    assert dict(Page(fit._repr_html_()).rows) == fit.summary()
    cells = [cell for row in Page(diagnosis._repr_html_()).rows for cell in row]
    assert " ".join(cells).split() == repr(diagnosis).split()


# The report runs no script, so a page around it takes its measurements.
FRAME = """\
<link rel="icon" href="data:,"><pre></pre><iframe src="report.html" height="600"></iframe>
<script>
onload = () => {
  const frame = document.querySelector("iframe"), page = frame.contentDocument;
  const boxes = tag => [...page.querySelectorAll(tag)].map(e => e.getBoundingClientRect());
  const at = width => {
    frame.width = width;
    return {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      headline: boxes("h1")[0].bottom,
      figures: boxes("svg").map(box => [box.top, box.width]),
    };
  };
  const seen = {title: page.title, text: page.body.innerText, phone: at(340), desktop: at(1200)};
  const probe = page.createElement("img");
  probe.onerror = () => document.querySelector("pre").textContent = JSON.stringify(seen);
  probe.src = "/probe";
};
</script>
"""
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --virtual-time-budget=5000 --dump-dom"
)


@pytest.mark.skipif(not (shutil.which("chromium") or os.getenv("CI")), reason="It needs Chromium.")
def test_in_a_browser_it_fits_the_screen_and_requests_nothing(fit, tmp_path):
    report.write(fit, tmp_path / "report.html", title=MARKUP)
    Path(tmp_path, "frame.html").write_text(FRAME)
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Its sandbox refuses root.
        command = ["chromium", *FLAGS.split(), *["--no-sandbox"] * is_root]
        command += [f"--user-data-dir={tmp_path / 'profile'}"]
        command += [f"http://127.0.0.1:{server.server_port}/frame.html"]
        try:
            dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
        finally:
            server.shutdown()

    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom.stdout)[1]))
    assert requests == ["/frame.html", "/report.html"]
    assert seen["title"].startswith(MARKUP)
    assert seen["text"].count(MARKUP) == 2  # In the heading, and as a parameter's name.
    for screen, columns in (seen["phone"], 1), (seen["desktop"], 2):
        tops, widths = zip(*screen["figures"], strict=True)
        assert screen["overflow"] == 0
        assert screen["headline"] < 600
        assert tops.count(tops[0]) == columns
        assert min(widths) > 280
