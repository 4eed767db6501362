"""Tongues: whole ones with prickles, and stained close-ups with papillae. Units are millimetres."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from clinigate.pipelines.phantom.canvas import Canvas, dots, oval, wander
from clinigate.pipelines.phantom.patients import Patient
from clinigate.pipelines.tongue.regions import PAPER_REGIONS, inside


@dataclass(frozen=True)
class Tongue:
    canvas: Canvas
    mask: np.ndarray
    spots: np.ndarray  # (n, points, 2): outlines of prickles or papillae, from the tongue's tip


def prickly(rng: np.random.Generator, patient: Patient) -> Tongue:
    tip = rng.normal((112, 194), (8, 4))
    canvas = Canvas(rng, 224, tip, scale=rng.uniform(2.75, 3.15), tilt=rng.normal(0, 5))
    width, length = rng.uniform(19, 24), rng.uniform(46, 54)
    mask = _face_and_tongue(canvas, patient, width, length)

    coat = canvas.glow(0, 0.68 * length, 0.7 * width, 0.42 * length) * mask
    coat *= (0.3 + patient.coating) * (1 + 0.12 * canvas.noise(40))
    canvas.paint((222, 208 - 14 * patient.coating, 204 - 100 * patient.coating), coat)
    starts = rng.normal((0, 0.45 * length), (4, 4), (rng.integers(4), 2))
    cracks = [wander(rng, start, (0, 1.8), 0.6) for start in starts]
    canvas.paint((140, 70, 75), 0.5 * canvas.strokes(cracks, 1) * mask)

    # Prickles crowd the tip and the margins. Petechiae, a little bluer, are not labelled.
    centres = rng.uniform((-width, 0), (width, length), (int(rng.lognormal(5.2, 0.65)) + 20, 2))
    outward = np.hypot(centres[:, 0] / width, 1 - centres[:, 1] / length)
    centres = _placed(canvas, mask, centres[rng.random(len(centres)) < outward**2], gap=2.3)
    spots = dots(rng, centres, (0.75, 1.05))
    petechia = rng.random(len(spots)) < 0.12
    canvas.paint(rng.normal((140, 42, 60), 8), canvas.spots(spots[petechia], 0.15))
    canvas.paint(rng.normal((160, 36, 48), 6), canvas.spots(spots[~petechia], 0.12))
    canvas.shade(mask * 0.03 * canvas.noise(60))
    _gloss(canvas, mask)
    labelled = spots[~petechia]
    return Tongue(canvas, mask, labelled + rng.normal(0, 0.12, (len(labelled), 1, 2)))


def stained(rng: np.random.Generator, patient: Patient) -> Tongue:
    tilt = rng.normal(0, 8)
    tip = rng.normal((128 - 1.8 * tilt, 212), (4, 4))
    canvas = Canvas(rng, 256, tip, scale=rng.uniform(5.6, 6.4), tilt=tilt)
    width = rng.uniform(15.5, 18)
    mask = _face_and_tongue(canvas, patient, width, rng.uniform(44, 50))
    dye = rng.uniform(0.7, 0.9) + 0.07 * canvas.noise(7) + 0.08 * canvas.noise(110)
    canvas.paint(rng.normal((52, 104, 160), 8), dye * mask, blur=0.6)

    centres = rng.uniform((-width, 0), (width, 36), (int(900 * patient.papillae), 2))
    near_tip = rng.random(len(centres)) < np.exp(-centres[:, 1] / 11)
    spots = dots(rng, _placed(canvas, mask, centres[near_tip], gap=1.05), (0.38, 0.62))
    # Filiform papillae are the small pale specks that a count must leave out.
    specks = dots(rng, rng.uniform((-width, 0), (width, 36), (160, 2)), (0.1, 0.3))
    canvas.paint((170, 180, 210), canvas.spots(specks, 0.3) * mask)
    canvas.paint((206, 168, 188), canvas.spots(spots, 0.25))
    _gloss(canvas, mask)
    _ruler(canvas)
    return Tongue(canvas, mask, spots)


def manual_counts(rng: np.random.Generator, tongue: Tongue) -> dict[str, int]:
    """Simulate a counter who misses some papillae and misplaces the regions a little."""
    centres = tongue.spots.mean(axis=1)
    seen = centres[rng.random(len(centres)) < rng.uniform(0.75, 1)] + rng.normal(0, 0.4, 2)
    return {f"manual_{name}": int(inside(area, seen).sum()) for name, area in PAPER_REGIONS.items()}


def _face_and_tongue(canvas: Canvas, patient: Patient, width: float, length: float) -> np.ndarray:
    rng = canvas.rng
    canvas.paint(patient.skin)
    canvas.shade(0.07 * canvas.noise(4) + 0.025 * canvas.noise(50))
    lips = oval(rng, 0, length - 10, width + rng.uniform(7, 11), rng.uniform(18, 22))
    canvas.paint(0.6 * patient.mucosa + 0.25 * patient.skin, canvas.polygon(lips), blur=1.5)
    mouth = canvas.polygon(oval(rng, 0, length - 7, width + 4, rng.uniform(9, 12)))
    canvas.paint((48, 18, 22), mouth, blur=1.2)
    teeth = mouth * (canvas.y > length + 0.5) * np.abs(np.sin(canvas.x * 0.45)) ** 0.3
    canvas.paint((226, 216, 192), teeth, blur=0.7)

    # A superellipse, round at the tip and blunt at the root.
    across, along = oval(rng, 0, 0, 1, 1, wobble=0.006).T
    power = np.where(along > 0, 0.55, rng.uniform(0.85, 1))
    along = np.sign(along) * np.abs(along) ** power * np.where(along > 0, 0.45, 0.55)
    outline = np.column_stack([width * np.sign(across) * np.abs(across) ** power, length * along])
    outline[:, 1] -= outline[:, 1].min()
    canvas.paint((40, 20, 20), 0.45 * canvas.polygon(outline - (0, 1.5)), blur=3)
    mask = canvas.polygon(outline)
    canvas.paint(patient.mucosa + 8, mask, blur=0.7)
    rim = 1 - cv2.blur(mask.astype(np.float32), (17, 17))
    groove = canvas.glow(0, 0.6 * length, 1.6, 0.35 * length)
    root = canvas.glow(0, length, 2 * width, 6)
    texture = 0.03 * canvas.noise(9) + 0.035 * canvas.noise(100)
    canvas.shade(mask * (texture - 0.4 * rim - 0.1 * groove - 0.35 * root))
    return mask


def _placed(canvas: Canvas, mask: np.ndarray, centres: np.ndarray, *, gap: float) -> np.ndarray:
    """The centres that lie well on the visible tongue, and `gap` from any earlier one."""
    inner = cv2.erode(mask, np.ones((9, 9), np.uint8), borderValue=(0,))
    column, row = canvas.pixels(centres).astype(int).clip(0, canvas.side - 1).T
    centres = centres[inner[row, column] > 0]
    return np.delete(centres, KDTree(centres).query_pairs(gap, output_type="ndarray")[:, 1], axis=0)


def _gloss(canvas: Canvas, mask: np.ndarray) -> None:
    canvas.paint((250, 245, 245), 0.5 * mask * (canvas.noise(70) + canvas.noise(5) - 3))


def _ruler(canvas: Canvas) -> None:
    top, start = canvas.rng.uniform(-4, -2.5), canvas.rng.uniform(-31, -30)
    canvas.paint((228, 226, 214), canvas.y < top, blur=0.6)
    ticks = [
        np.array([(start + mm, top), (start + mm, top - (1.2 if mm % 5 else 2.4))])
        for mm in range(60)
    ]
    canvas.paint((40, 40, 44), 0.8 * canvas.strokes(ticks, 1))
