"""Models of data, each a function of the parameters, the abscissae, and NumPy or `jax.numpy`."""

import jax
import numpy as np


def gaussians(p, x, xp):
    """Peaks of (height, centre, width), then a baseline's level and slope."""
    height, centre, width = _columns(p[:-2], 3)
    return xp.sum(height * xp.exp(-0.5 * ((x - centre) / width) ** 2), 0) + p[-2] + p[-1] * x


def lorentzians(p, x, xp):
    """Peaks of (height, centre, width), then a constant baseline."""
    height, centre, width = _columns(p[:-1], 3)
    return xp.sum(height / (1 + xp.square((x - centre) / width)), 0) + p[-1]


def pseudo_voigts(p, x, xp):
    """Peaks of (height, centre, width, Lorentzian share), then a baseline's level and slope."""
    height, centre, width, share = _columns(p[:-2], 4)
    square = ((x - centre) / width) ** 2
    shape = share / (1 + square) + (1 - share) * xp.exp(-np.log(2) * square)
    return xp.sum(height * shape, 0) + p[-2] + p[-1] * x


def sinusoids(p, t, xp):
    """Waves of (amplitude, frequency, phase), then an offset."""
    amplitude, frequency, phase = _columns(p[:-1], 3)
    return xp.sum(amplitude * xp.sin(frequency * t + phase), 0) + p[-1]


def ringdown(p, t, xp):
    """Modes of (amplitude, damping, frequency, phase)."""
    amplitude, damping, frequency, phase = _columns(p, 4)
    return xp.sum(amplitude * xp.exp(-damping * t) * xp.cos(frequency * t + phase), 0)


def chirp(p, t, xp):
    amplitude, frequency, sweep, phase = p
    return amplitude * xp.sin((frequency + sweep * t / 2) * t + phase)


def radial_velocity(p, t, xp):
    """A star with one planet on a Keplerian orbit."""
    period, amplitude, eccentricity, periastron, phase, offset = p
    mean = 2 * np.pi * t / period + phase
    anomaly = mean + 0.85 * eccentricity * xp.sign(xp.sin(mean))
    for _ in range(6):  # Newton's method for Kepler's equation.
        error = anomaly - eccentricity * xp.sin(anomaly) - mean
        anomaly = anomaly - error / (1 - eccentricity * xp.cos(anomaly))
    along, across = xp.cos(anomaly) - eccentricity, xp.sqrt(1 - eccentricity**2) * xp.sin(anomaly)
    true_anomaly = xp.arctan2(across, along)
    shape = xp.cos(true_anomaly + periastron) + eccentricity * xp.cos(periastron)
    return amplitude * shape + offset


def pump_probe(p, t, xp):
    """Decays of (amplitude, rate), then one mode of `ringdown`."""
    amplitude, rate = _columns(p[:-4], 2)
    return xp.sum(amplitude * xp.exp(-rate * t), 0) + ringdown(p[-4:], t, xp)


def kinetics(rates, t, xp):
    """The change in absorbance as pure A reacts by A ⇌ B ⇌ C ⇌ D → E, at times that double."""
    forward, backward = xp.diag(rates[:4], -1), xp.diag(xp.append(rates[4:], 0.0), 1)
    step = t[0] * (forward + backward - xp.diag(xp.sum(forward + backward, 0)))

    def double(change):  # exp(Kt) - 1, which keeps the digits that exp(Kt) would round away.
        return change @ change + 2 * change

    changes = _iterate(double, step + step @ step / 2, len(t), xp)
    return changes[:, :, 0] @ np.array([0.5, 1, 0.1, 0.8, 0.3])  # What each species absorbs.


def predator_prey(p, t, xp):
    """The logarithms of Lotka and Volterra's populations, by symplectic Euler steps."""
    growth, predation, death, conversion, prey, predators = p
    step = t[1] - t[0]

    def advance(logarithms):
        prey, predators = logarithms
        prey = prey + step * (growth - predation * xp.exp(predators))
        return prey, predators + step * (conversion * xp.exp(prey) - death)

    return _iterate(advance, (xp.log(prey), xp.log(predators)), len(t), xp).ravel()


def stars(p, pixels, xp):
    """An image of stars of (height, row, column), then their common width and the sky."""
    height, row, column = _columns(p[:-2], 3)
    square = (pixels[0] - row) ** 2 + (pixels[1] - column) ** 2
    return xp.sum(height * xp.exp(-0.5 * square / p[-2] ** 2), 0) + p[-1]


def reflectivity(p, q, xp):
    """The logarithm of two films' X-ray reflectivity, in the Born approximation."""
    top, bottom, top_density, bottom_density, roughness = p
    steps = xp.stack([top_density, bottom_density - top_density, 1 - bottom_density])
    depths = xp.stack([0.0, top, top + bottom])
    wave = xp.exp(1j * q[:, None] * depths) @ steps
    return xp.log(wave.real**2 + wave.imag**2 + 1e-3) - (q * roughness) ** 2


def admittance(p, frequency, xp):
    """Resonators of (conductance, frequency, quality) in parallel: real, then imaginary parts."""
    conductance, resonance, quality = _columns(p, 3)
    detuning = frequency / resonance - resonance / frequency
    total = xp.sum(conductance / (1 + 1j * quality * detuning), 0)
    return xp.concatenate([xp.real(total), xp.imag(total)])


def pendulum(p, t, xp):
    """The angle of a damped, driven pendulum, by symplectic Euler steps."""
    stiffness, damping, force, frequency, angle, speed = p
    step = t[1] - t[0]

    def advance(state):
        time, angle, speed = state
        torque = force * xp.cos(frequency * time) - stiffness * xp.sin(angle) - damping * speed
        speed = speed + step * torque
        return time + step, angle + step * speed, speed

    return _iterate(advance, (t[0], angle, speed), len(t), xp)[:, 1]


def _columns(p, count):
    """Each of the `count` parameters of the components, as a column."""
    return p.reshape(-1, count).T[:, :, None]


def _iterate(advance, state, count, xp):
    """The first `count` states, stacked."""
    if xp is not np:
        return jax.lax.scan(lambda now, _: (advance(now), xp.asarray(now)), state, length=count)[1]
    states = [state]
    for _ in range(count - 1):
        states.append(advance(states[-1]))
    return np.array(states)
