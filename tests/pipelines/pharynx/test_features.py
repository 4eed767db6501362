import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

from clinigate.pipelines.pharynx.features import colour_features, redness, shape_features

ROWS, COLUMNS = np.mgrid[-150:150, -150:150] + 0.5
DISC = np.hypot(ROWS, COLUMNS) < 100
RECTANGLE = (abs(ROWS) < 50) & (abs(COLUMNS) < 100)
DIAMOND = abs(ROWS) + abs(COLUMNS) < 120.5
ELL = (abs(ROWS) < 100) & (abs(COLUMNS) < 100) & ((ROWS > 0) | (COLUMNS > 0))


@pytest.mark.parametrize(
    ("mask", "area", "perimeter", "aspect_ratio", "hull_area", "hull_perimeter"),
    [
        (DISC, np.pi * 100**2, 200 * np.pi, 1, np.pi * 100**2, 200 * np.pi),
        (RECTANGLE, 20_000, 600, 2, 20_000, 600),
        (DIAMOND, 2 * 120.5**2, 482 * 2**0.5, 1, 2 * 120.5**2, 482 * 2**0.5),
        (ELL, 30_000, 800, 1, 35_000, 600 + 100 * 2**0.5),
    ],
    ids=["disc", "rectangle", "diamond", "ell"],
)
def test_known_figures(mask, area, perimeter, aspect_ratio, hull_area, hull_perimeter):
    expected = {
        "area": area,
        "perimeter": perimeter,
        "aspect_ratio": aspect_ratio,
        "solidity": area / hull_area,
        "convexity": hull_perimeter / perimeter,
        "circularity": area / perimeter**2,
    }
    assert shape_features(mask) == pytest.approx(expected, rel=0.015)


def test_of_two_tonsils_the_larger_is_measured_even_at_the_border():
    mask = np.zeros((100, 100), bool)
    mask[:10, :10] = mask[40:, 70:] = True
    found = shape_features(mask)
    assert (found["area"], found["aspect_ratio"]) == (1800, 0.5)
    assert found["perimeter"] == pytest.approx(180, rel=0.02)


@given(arrays(bool, (6, 6)).filter(np.any))
def test_specks_and_lines_have_finite_features(mask):
    found = shape_features(mask)
    assert np.isfinite(list(found.values())).all()
    assert found["solidity"] <= 1 + 1e-6 and found["convexity"] <= 1 + 1e-6


def test_redness_is_the_mean_of_each_pixels_share():
    pixels = np.array([[[200, 100, 100], [10, 0, 0]], [[0, 0, 0], [250, 250, 250]]], np.uint8)
    found = colour_features(redness(pixels), np.array([[True, True], [False, False]]))
    whole = (1 / 2 + 1 + 1 / 3 + 1 / 3) / 4
    assert found == pytest.approx({"redness": 0.75, "relative_redness": 0.75 / whole})
