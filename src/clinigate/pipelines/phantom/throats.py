"""Throats with their organs, and the faults that make a photo unusable."""

import cv2
import numpy as np
from scipy.ndimage import shift

from clinigate.pipelines.phantom.canvas import Canvas, dots, oval, wander
from clinigate.pipelines.phantom.patients import Patient

ORGANS = ("posterior_wall", "tongue", "tonsil", "uvula")
FAULTS = ("blur", "dark", "fog", "motion", "occlusion")

Organ = tuple[str, np.ndarray]


def throat(rng: np.random.Generator, patient: Patient) -> tuple[Canvas, list[Organ]]:
    """The picture, and the visible part of each organ."""
    canvas = Canvas(rng, 192, rng.normal(96, 7, 2), rng.uniform(86, 108), tilt=rng.normal(0, 8))
    canvas.paint(patient.mucosa + patient.pallor * np.array([14, 42, 22]))
    canvas.shade(0.06 * canvas.noise(5))
    spread = rng.uniform(0.5, 0.6)
    arch = canvas.polygon(oval(rng, 0, -0.15, spread + 0.12, rng.uniform(0.58, 0.68), 0.03))
    canvas.paint(patient.mucosa * (0.95, 0.72, 0.72), arch, blur=7)
    canvas.paint(patient.mucosa * rng.uniform(0.55, 0.75), arch, blur=1.5)
    canvas.shade(arch * (0.07 * canvas.noise(20) - 0.35 * canvas.glow(0, 0.45, 0.8, 0.25)))
    starts = rng.uniform(-0.8, 0.8, (14, 2))
    vessels = [wander(rng, start, rng.normal(0, 0.03, 2), 0.025) for start in starts]
    canvas.paint((150, 40, 52), 0.3 * canvas.strokes(vessels, 1))

    layers = [("posterior_wall", arch)]
    layers += [("tonsil", _tonsil(canvas, patient, side * spread)) for side in (-1, 1)]
    layers.append(("uvula", _uvula(canvas, patient)))
    tongue = oval(rng, rng.normal(0, 0.1), rng.uniform(-1.2, -1.05), rng.uniform(0.95, 1.2), 0.68)
    layers.append(("tongue", _bulge(canvas, tongue, patient.mucosa + rng.normal((0, 22, 20), 6))))
    canvas.shade(layers[-1][1] * 0.06 * canvas.noise(80))

    mouth = canvas.polygon(oval(rng, 0, -0.1, rng.uniform(1.08, 1.25), rng.uniform(1.05, 1.2)))
    teeth = (1 - mouth) * (canvas.y > 0.3) * np.abs(np.sin(canvas.x * 9 + rng.uniform(0, 3))) ** 0.3
    canvas.paint(patient.mucosa * 0.55, 1 - mouth, blur=4)
    canvas.paint((236, 230 - 20 * patient.pallor, 220 - 60 * patient.pallor), teeth, blur=1)
    canvas.shade(0.025 * canvas.noise(60))
    canvas.paint((250, 240, 240), 0.5 * (canvas.noise(50) + canvas.noise(5) - 3.2))

    organs, free = [], mouth > 0
    for name, mask in reversed(layers):
        organs.append((name, free & (mask > 0)))
        free = free & (mask == 0)
    return canvas, organs


def traced(rng: np.random.Generator, organs: list[Organ]) -> list[Organ]:
    """The organs as a labeller would give them: a little off, and some tonsils overlooked."""
    return [
        (name, shift(mask, rng.normal(0, 1.3, 2), order=0, mode="nearest"))
        for name, mask in organs
        if name != "tonsil" or rng.random() > 0.05
    ]


def spoil(canvas: Canvas, fault: str, severity: float) -> None:
    """Add one of `FAULTS`, of a severity from 0 to 1."""
    rng = canvas.rng
    if fault == "dark":
        canvas.planes *= 1 - 0.85 * severity
    elif fault == "fog":
        canvas.paint((214, 208, 208), severity * (0.8 + 0.08 * canvas.noise(4)))
    elif fault == "occlusion":
        depressor = oval(rng, rng.normal(0, 0.2), 1.5 * severity - 1.9, 0.9, 1.2)
        canvas.paint((208, 178, 130), canvas.polygon(depressor), blur=2)
        canvas.shade(0.02 * canvas.noise(40))
    elif fault == "blur":
        canvas.planes[:] = [cv2.GaussianBlur(p, (0, 0), 0.1 + 6 * severity) for p in canvas.planes]
    else:
        streak = tuple(rng.permutation([1, 1 + int(32 * severity)]).tolist())
        canvas.planes[:] = [cv2.blur(plane, streak) for plane in canvas.planes]


def _tonsil(canvas: Canvas, patient: Patient, x: float) -> np.ndarray:
    rng = canvas.rng
    y, width, height = rng.normal(-0.05, 0.04), rng.uniform(0.16, 0.23), rng.uniform(0.32, 0.4)
    colour = patient.mucosa + rng.normal((-4, 0, 0), 4)
    mask = _bulge(canvas, oval(rng, x, y, width, height, 0.04), colour)
    centres = rng.uniform(-0.8, 0.8, (rng.integers(12), 2)) * (width, height) + (x, y)
    canvas.paint(patient.mucosa * 0.7, canvas.spots(dots(rng, centres, (0.015, 0.03)), 0.3) * mask)
    return mask


def _uvula(canvas: Canvas, patient: Patient) -> np.ndarray:
    rng = canvas.rng
    sign = patient.uvula + rng.normal(0, 0.04) - 0.5
    width, height = np.array([0.16, 0.3]) * (1 + 0.35 * sign) * rng.normal(1, 0.05, 2)
    outline = oval(rng, rng.normal(0, 0.05), rng.normal(0.34, 0.03), width, height)
    return _bulge(canvas, outline, patient.mucosa - sign * np.array([0, 110, 85]))


def _bulge(canvas: Canvas, outline: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Paint a rounded organ, darker towards its edge, and return its mask."""
    mask = canvas.polygon(outline)
    canvas.paint(colour, mask, blur=1)
    soft = cv2.blur(mask.astype(np.float32), (13, 13))
    canvas.shade(-0.7 * soft * (1 - soft))
    return mask
