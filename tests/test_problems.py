"""The built-in problems against geometry, textbook formulas and their own claims."""

import itertools
import math

import jax
import numpy as np
import pytest
from scipy import optimize

from driftopt import problems

NAMES = [*problems.FAMILIES]
CLUSTERS = ["lennard-jones", "thomson"]
PLANTED = [name for name in NAMES if name not in CLUSTERS]
GOLDEN = (1 + math.sqrt(5)) / 2
TRIANGLE = np.array([[math.cos(a), math.sin(a), 0] for a in np.arange(3) * 2 * math.pi / 3])
SOLIDS = {
    2: np.array([[0, 0, 1], [0, 0, -1]]),
    3: TRIANGLE,
    4: np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]),
    5: np.vstack([TRIANGLE, [0, 0, 1], [0, 0, -1]]),
    6: np.vstack([np.eye(3), -np.eye(3)]),
    12: np.array(
        [np.roll([0, a, b * GOLDEN], k) for a in (1, -1) for b in (1, -1) for k in range(3)]
    ),
}


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def anywhere(problem, count):
    return np.random.default_rng(1).uniform(
        problem.lower, problem.upper, (count, problem.dimension)
    )


def values(problem, points):
    return np.asarray(jax.jit(jax.vmap(problem.fun))(points))


def distances(w):
    return np.array([math.dist(*pair) for pair in itertools.combinations(w.reshape(-1, 3), 2)])


@pytest.mark.parametrize(
    "name", [*PLANTED, "rastrigin:1", "levy:1", "styblinski-tang:3", "sensor-network:4"]
)
def test_the_minimizer_attains_the_optimum_and_no_other_point_is_lower(name):
    problem = problems.get(name)
    assert (problem.lower < problem.minimizer).all()
    assert (problem.minimizer < problem.upper).all()
    far = anywhere(problem, 50)
    near = problem.minimizer + 1e-4 * (far - problem.minimizer)
    value, gradient = jax.jit(jax.vmap(jax.value_and_grad(problem.fun)))(
        np.vstack([problem.minimizer, near, far])
    )
    value = np.asarray(value)
    assert value[0] == pytest.approx(problem.optimum, abs=1e-11)
    assert value[1:].min() > value[0]
    assert value[51:].min() > problem.target
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("points", SOLIDS)
def test_thomson_energies_are_those_of_the_regular_arrangements(points):
    problem = problems.thomson(points)
    value = values(problem, SOLIDS[points].reshape(1, -1).astype(float))[0]
    assert value == pytest.approx(problem.optimum, abs=5e-7)


@pytest.mark.parametrize(
    ("atoms", "shape"),
    [*((n, SOLIDS[n]) for n in (2, 3, 4, 6)), (13, np.vstack([SOLIDS[12], np.zeros(3)]))],
    ids=["pair", "triangle", "tetrahedron", "octahedron", "icosahedron"],
)
def test_lennard_jones_energies_are_those_of_the_regular_solids(atoms, shape):
    problem, r = problems.lennard_jones(atoms), distances(shape)
    # The energy at size s is 4 (repulsion / s^12 - attraction / s^6), a parabola in 1 / s^6.
    repulsion, attraction = np.sum(r**-12), np.sum(r**-6)
    assert -(attraction**2) / repulsion == pytest.approx(problem.optimum, abs=5e-7)
    size = (2 * repulsion / attraction) ** (1 / 6)
    assert values(problem, size * shape.reshape(1, -1))[0] == pytest.approx(
        problem.optimum, abs=5e-7
    )


@pytest.mark.parametrize("atoms", [5, 7])
def test_lennard_jones_energies_are_those_of_the_bipyramids(atoms):
    angles = 2 * np.pi * np.arange(atoms - 2) / (atoms - 2)

    def energy(sizes):
        ring = sizes[0] * np.c_[np.cos(angles), np.sin(angles), 0 * angles]
        r = distances(np.vstack([ring, sizes[1] * SOLIDS[2]]))
        return 4 * np.sum(r**-12 - r**-6)

    lowest = optimize.minimize(energy, [0.9, 0.8]).fun
    assert lowest == pytest.approx(problems.lennard_jones(atoms).optimum, abs=5e-7)


def rotation(dimension):
    """The turn of the instances with seed 0: their first Gaussian matrix, by Gram and Schmidt."""
    columns = []
    for column in np.random.default_rng(0).standard_normal((dimension, dimension)).T:
        column = column - sum((column @ other) * other for other in columns)
        columns.append(column / np.linalg.norm(column))
    return np.array(columns).T


def levy(z):
    w = 1 + (z - 1) / 4
    return (
        math.sin(math.pi * w[0]) ** 2
        + sum((v - 1) ** 2 * (1 + 10 * math.sin(math.pi * v + 1) ** 2) for v in w[:-1])
        + (w[-1] - 1) ** 2 * (1 + math.sin(2 * math.pi * w[-1]) ** 2)
    )


DISPLACED = {
    "rastrigin": lambda z: 10 * len(z) + np.sum(z**2 - 10 * np.cos(2 * np.pi * z)),
    "ackley": lambda z: (
        20
        + math.e
        - 20 * math.exp(-0.2 * math.sqrt(np.mean(z**2)))
        - math.exp(np.mean(np.cos(2 * np.pi * z)))
    ),
    "griewank": lambda z: (
        1 + z @ z / 4000 - math.prod(math.cos(v / math.sqrt(i)) for i, v in enumerate(z, 1))
    ),
    "levy": lambda z: levy(z + 1),
}


@pytest.mark.parametrize("family", DISPLACED)
def test_a_classic_is_its_textbook_formula_turned_and_moved(family):
    problem = problems.get(f"{family}:4")
    points = anywhere(problem, 5)
    expected = [DISPLACED[family](rotation(4) @ (w - problem.minimizer)) for w in points]
    np.testing.assert_allclose(values(problem, points), expected, rtol=1e-12)


def sound(a1, w1, a2, w2, a3, w3):
    t = 2 * np.pi * np.arange(101) / 100
    return a1 * np.sin(w1 * t + a2 * np.sin(w2 * t + a3 * np.sin(w3 * t)))


def on_sphere(w):
    return np.array([row / np.linalg.norm(row) for row in w.reshape(-1, 3)])


FORMULAS = {
    "lennard-jones:5": lambda w: 4 * np.sum(distances(w) ** -12 - distances(w) ** -6),
    "thomson:5": lambda w: np.sum(1 / distances(on_sphere(w))),
    "styblinski-tang:4": lambda w: sum(
        (z**4 - 16 * z**2 + 5 * z) / 2 + 39.16616570377142 for z in rotation(4) @ w
    ),
    "schwefel:4": lambda w: 418.9828872724338 * 4 - np.sum(w * np.sin(np.sqrt(np.abs(w)))),
    "fm-sound": lambda w: np.sum((sound(*w) - sound(1, 5, -1.5, 4.8, 2, 4.9)) ** 2),
    "quadratic:3": lambda w: w @ w / 2,
    "absolute-value:3": lambda w: sum(map(abs, w)),
    "double-well:3": lambda w: sum(x**4 - 2 * x**2 + 1 for x in w),
    "tilted-well:3": lambda w: sum(x**4 - 2 * x**2 + 1 + 0.3 * x + 0.305428483743916 for x in w),
    "straight-valley": lambda w: (w[0] ** 2 - 1) ** 2 + w[1] ** 2 / 2,
    "curved-valley": lambda w: (w[0] ** 2 - 1) ** 2 + (w[1] - w[0] ** 2 / 2) ** 2,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_problem_is_its_formula_written_out_in_numpy(name):
    problem = problems.get(name)
    points = anywhere(problem, 5)
    np.testing.assert_allclose(values(problem, points), list(map(FORMULAS[name], points)), 1e-11)


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("phase-retrieval:5", lambda w: -w),
        ("sinusoids:3", lambda w: w.reshape(3, 3)[:, ::-1] + [[0], [0], [2 * np.pi]]),
        ("teacher-network:3", lambda w: w.reshape(3, 6)[::-1]),
        ("sensor-network:8", lambda w: w.reshape(8, 2) @ rotation(2) + 0.3),
    ],
)
def test_a_fit_has_the_symmetries_of_its_model(name, twin):
    problem = problems.get(name)
    w = anywhere(problem, 1)[0]
    points = np.array([w, twin(w).ravel(), twin(problem.minimizer).ravel()])
    value, same, least = values(problem, points)
    assert same == pytest.approx(value, rel=1e-12)
    assert least < 1e-25


def test_the_sensors_can_move_only_as_one_rigid_body():
    problem = problems.sensor_network(12)
    hessian = jax.jit(jax.hessian(problem.fun))(problem.minimizer)
    assert np.linalg.matrix_rank(hessian) == problem.dimension - 3


@pytest.mark.parametrize("family", NAMES)
def test_a_problems_name_builds_the_same_problem_again(family):
    problem = problems.get(family)
    again = problems.get(problem.name)
    assert problem.name.partition(":")[0] == family
    assert getattr(problems, family.replace("-", "_")) is problems.FAMILIES[family]
    assert (again.name, again.optimum) == (problem.name, problem.optimum)
    np.testing.assert_array_equal(again.minimizer, problem.minimizer)
    assert problem.target > problem.optimum


@pytest.mark.parametrize("family", NAMES)
def test_a_problem_computes_in_float32_where_jax_does(family):
    problem = problems.get(family)
    with jax.enable_x64(False):
        value = jax.eval_shape(problem.fun, np.zeros(problem.dimension, np.float32))
    assert (value.shape, value.dtype) == ((), np.float32)


def test_another_seed_is_another_instance():
    assert (problems.rastrigin(3, seed=1).minimizer != problems.rastrigin(3).minimizer).all()


def test_the_region_is_a_box_or_else_a_start_and_a_scale():
    assert problems.get("double-well:2").region == {"bounds": [(-3, 3)] * 2}
    region = problems.get("lennard-jones:8").region
    assert set(region) == {"x0", "scale"}
    np.testing.assert_allclose([region["x0"], region["scale"]], [[0] * 24, [1.6] * 24])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sphere", "Unknown problem family 'sphere'. Choose from lennard-jones, thomson"),
        ("Lennard_Jones:13", "Did you mean 'lennard-jones'"),
        ("", "Unknown problem family ''"),
        ("lennard-jones:21", "No optimum is stored for 21 atoms. Choose from 2, 3"),
        ("thomson:1", "No optimum is stored for 1 points"),
        ("rastrigin:0", "dimension must be an integer of at least 1, not 0"),
        ("sensor-network:3", "sensors must be an integer of at least 4"),
        ("rastrigin:2.5", "whole number, as in 'rastrigin:10'"),
        ("rastrigin:-1", "whole number"),
        ("rastrigin:", "whole number"),
        ("fm-sound:6", "only one size"),
    ],
)
def test_a_wrong_name_is_refused_with_the_fix(name, message):
    with pytest.raises(ValueError, match=message):
        problems.get(name)
