"""Chest X-rays, the second modality."""

import numpy as np

from clinigate.pipelines.phantom.canvas import Canvas, oval, wander
from clinigate.pipelines.phantom.patients import Patient

_BONE, _AIR = (235,) * 3, (28,) * 3


def xray(rng: np.random.Generator, patient: Patient) -> Canvas:
    canvas = Canvas(rng, 192, rng.normal(96, 5, 2), rng.uniform(84, 104), tilt=rng.normal(0, 4))
    canvas.paint(_AIR)
    width = rng.uniform(0.3, 0.38)
    trunk = canvas.polygon(oval(rng, 0, -0.4, 2.7 * width, 1.45))
    shoulders = canvas.polygon(oval(rng, 0, 0.68, 1.3, 0.3, 0.05))
    canvas.paint((rng.uniform(150, 185),) * 3, trunk | shoulders, blur=4)

    left, right = (
        canvas.polygon(
            oval(rng, side * (width + 0.08), -0.08, width, rng.uniform(0.76, 0.88), 0.03)
        )
        for side in (-1, 1)
    )
    heart = canvas.polygon(oval(rng, 0.12, -0.33, rng.uniform(0.26, 0.38), 0.33, 0.04))
    dome = rng.uniform(-0.6, -0.42) - 0.9 * (np.abs(canvas.x) - 0.35) ** 2 - 0.07 * canvas.x
    lungs = (left | right) * (1 - heart) * (canvas.y > dome)
    canvas.paint(_AIR, rng.uniform(0.72, 0.86) * lungs, blur=2.5)
    vessels = [
        wander(rng, np.array([side * 0.12, 0.1]), (side * 0.06, rng.normal(-0.01, 0.045)), 0.02)
        for side in (-1, 1) * 9
    ]
    canvas.paint(_BONE, 0.16 * canvas.strokes(vessels, 1) * lungs, blur=0.9)

    # Ground-glass patches, low and towards the edge of both lungs.
    patches = sum(
        canvas.glow(side * rng.uniform(0.35, 0.62), rng.uniform(-0.4, 0.3), 0.2, 0.26)
        for side in (-1, 1) * 2
    )
    haze = 0.62 * patient.opacity * patches * (1 + 0.3 * canvas.noise(30))
    canvas.paint((205,) * 3, haze * lungs, blur=1)

    curve = canvas.y + rng.uniform(0.5, 0.9) * (np.abs(canvas.x) - 0.25) ** 2
    ribs = np.sin(curve * rng.uniform(27, 37) + rng.uniform(0, 7) + 0.3 * canvas.noise(5))
    canvas.paint(_BONE, 0.15 * ribs * (left | right), blur=0.9)
    spine = canvas.glow(0, 0, 0.1, 3) * (0.5 + 0.07 * np.sin(canvas.y * rng.uniform(44, 56)))
    canvas.paint(_BONE, spine)
    canvas.shade(0.07 * canvas.noise(5) + 0.035 * canvas.noise(24))
    return canvas
