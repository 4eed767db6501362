"""Drawn tongues whose objects are placed by hand, in millimetres from the tip."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.draw import disk, ellipse
from skimage.measure import regionprops

from clinigate.data_contracts.manifest import Objects
from clinigate.errors import InputError
from clinigate.evaluation.predictions import Prediction
from clinigate.pipelines.tongue.geometry import Partition, Tongue
from clinigate.pipelines.tongue.measure import MeasureSettings, measure
from clinigate.pipelines.tongue.objects import of_instances
from clinigate.pipelines.tongue.overlay import draw_regions
from clinigate.settings import parse

MM, SIDE = 0.2, 340
# With the regions that hold each: ED1 is around (±6.5, 8) and (0, 4), ED2 around (±5, 5).
PLACES = [
    (0, 4),  # ED1, ED3
    (4, 3.5),  # ED2, ED3
    (-6, 6.5),  # ED1, ED2
    (8, 9),  # ED1
    (0, 9.6),  # ED3, but not wholly
    (0, 25),
    (-14, 25),
    (3, 45),
]


def to_pixels(places, degrees):
    """The tongue is a 36 by 50 mm ellipse, turned anticlockwise about the photo's middle."""
    across, along = np.array(places, float).T
    points = (across + 1j * (25 - along)) / MM * np.exp(-1j * np.radians(degrees))
    return np.column_stack([points.real, points.imag]) + SIDE / 2


def photo(degrees=0.0):
    region, instances = np.zeros((SIDE, SIDE), bool), np.zeros((SIDE, SIDE), np.int32)
    middle = SIDE / 2 - 0.5
    region[ellipse(middle, middle, 25 / MM, 18 / MM, rotation=np.radians(degrees))] = True
    for number, (x, y) in enumerate(to_pixels(PLACES, degrees) - 0.5, 1):
        instances[disk((y, x), 0.7 / MM)] = number
    return Prediction("a.jpg", instances=instances, region=region)


def cropped(prediction, rows):
    return Prediction("a.jpg", instances=prediction.instances[rows], region=prediction.region[rows])


def measured(prediction, scale=MM, **settings):
    settings = parse(MeasureSettings, settings, source="test")
    return measure(prediction, mm_per_pixel=scale, threshold=0.5, settings=settings)


@given(st.floats(-40, 40))
def test_the_midline_and_tip_follow_a_tilted_tongue(degrees):
    tongue = Tongue.of(photo(degrees).region)
    assert np.degrees(tongue.tilt) == pytest.approx(degrees, abs=2)
    assert tongue.tip == pytest.approx(to_pixels([(0, 0)], degrees)[0], abs=0.7 / MM)
    assert (tongue.width * MM, tongue.length * MM) == pytest.approx((36, 50), abs=0.7)


@pytest.mark.parametrize(
    ("degrees", "pointing"), [(0, "down"), (20, "down"), (-30, "down"), (100, "right"), (170, "up")]
)
def test_regions_and_zones_hold_the_objects_placed_in_them(degrees, pointing):
    row, objects = measured(photo(degrees), pointing=pointing)
    assert [row[name] for name in ("count", "ED1", "ED2", "ED3", "note")] == [8, 3, 2, 3, None]
    assert objects[["x_mm", "y_mm"]].to_numpy() == pytest.approx(np.array(PLACES), abs=0.5)
    assert list(objects["zone"]) == ["tip"] * 5 + ["centre", "margin", "root"]
    assert [row[zone] for zone in ("tip", "centre", "margin", "root")] == [5, 1, 1, 1]


def test_densities_are_per_square_centimetre():
    row, objects = measured(photo())
    assert row["ED3_per_cm2"] == 3
    assert row["ED2_per_cm2"] == pytest.approx(2 / (2 * np.pi * 0.3**2))
    assert row["per_cm2"] == pytest.approx(8 / (np.pi * 1.8 * 2.5), rel=0.01)
    assert objects["area_mm2"].sum() == pytest.approx(np.count_nonzero(photo().instances) * MM**2)


def test_the_whole_rule_leaves_out_an_object_on_the_border():
    row, _ = measured(photo(), rule="whole")
    assert (row["ED1"], row["ED2"], row["ED3"]) == (3, 2, 2)


def test_regions_and_proportions_are_settings():
    regions = {"back": [{"x": 0, "y": 25, "diameter": 30}]}
    row, _ = measured(photo(), regions=regions, partition={"tip": 0.1, "margin": 0.05})
    assert (row["back"], row["tip"], row["margin"]) == (2, 2, 0)
    with pytest.raises(InputError, match="leave a centre"):
        parse(Partition, {"tip": 0.6, "root": 0.5}, source="test")


def test_coordinates_do_not_depend_on_the_tongues_size():
    small = photo(10)
    double = np.ones((2, 2), int)
    large = Prediction(
        "a.jpg", instances=np.kron(small.instances, double), region=np.kron(small.region, double)
    )
    first, second = (
        measured(each, None)[1][["across", "along"]].to_numpy() for each in (small, large)
    )
    assert first == pytest.approx(second, abs=0.01)
    assert first[6] == pytest.approx((-14 / 18, 25 / 36), abs=0.02)


def test_a_close_up_of_the_front_has_regions_but_no_zones():
    row, _ = measured(cropped(photo(15), np.s_[130:]))
    assert (row["ED1"], row["ED2"], row["ED3"], row["tip"]) == (3, 2, 3, None)
    assert "no zones" in row["note"]


def test_without_the_tip_nothing_is_placed():
    row, _ = measured(cropped(photo(), np.s_[:270]))
    assert row["ED3"] is None
    assert "tip is not in the photo" in row["note"]


@pytest.mark.parametrize("scale", [None, float("nan"), 5.0])
def test_a_missing_or_impossible_scale_is_never_guessed(scale):
    row, objects = measured(photo(), scale)
    assert (row["count"], row["ED1"], row["per_cm2"]) == (8, None, None)
    assert "mm_per_pixel" in row["note"]
    assert "area_mm2" not in objects


def test_a_negative_scale_is_refused():
    with pytest.raises(InputError, match=r"a\.jpg: mm_per_pixel"):
        measured(photo(), -1)


def test_no_tongue_gives_a_reason_and_a_bare_tongue_gives_zero():
    whole = photo()
    nothing = np.zeros_like(whole.instances)
    speck = Prediction("a.jpg", instances=nothing, region=whole.instances == 1)
    for prediction in (Prediction("a.jpg", no_answer="no tongue was found"), speck):
        row, objects = measured(prediction)
        assert (row["count"], row["note"], len(objects)) == (None, "no tongue was found", 0)
        assert row.keys() == measured(whole)[0].keys()
    row, _ = measured(Prediction("a.jpg", instances=nothing, region=whole.region), rule="whole")
    assert (row["count"], row["ED1"], row["tip"]) == (0, 0, 0)


def test_only_detections_that_reach_the_threshold_count():
    centres = to_pixels(PLACES[:3], 0)
    found = Objects(
        np.hstack([centres - 2, centres + 2]), np.zeros(3, int), np.array([0.9, 0.5, 0.4])
    )
    row, objects = measured(Prediction("a.jpg", objects=found, region=photo().region))
    assert (row["count"], row["ED1"], row["ED2"]) == (2, 1, 1)
    assert list(objects["area_px"]) == pytest.approx([4 * np.pi] * 2)


def test_shapes_agree_with_scikit_image_and_with_geometry():
    instances = np.zeros((100, 260), np.int32)
    instances[disk((50, 40), 30)] = 1
    instances[ellipse(50, 125, 15, 45, rotation=0.5)] = 2
    instances[20:80, 190:250] = 4
    instances[20:50, 220:250] = 0
    table = of_instances(instances).table
    known = pd.DataFrame(
        [
            (r.centroid[1] + 0.5, r.centroid[0] + 0.5, r.area, r.equivalent_diameter_area)
            for r in regionprops(instances)
        ]
    )
    assert table[["x", "y", "area", "diameter"]].to_numpy() == pytest.approx(known.to_numpy())
    assert list(table["aspect_ratio"][:2]) == pytest.approx([1, 3], rel=0.02)
    # An ellipse of half-axes 3 and 1 has a perimeter of 13.365; an L fills 6/7 of its hull.
    assert list(table["circularity"][:2]) == pytest.approx([1, 12 * np.pi**2 / 13.365**2], rel=0.03)
    assert list(table["solidity"]) == pytest.approx([1, 1, 6 / 7], abs=0.03)


def test_the_overlay_draws_a_region_where_it_is_counted():
    picture = draw_regions(np.zeros((SIDE, SIDE, 3), np.uint8), photo(25), mm_per_pixel=MM)
    (on_x, on_y), (off_x, off_y) = to_pixels([(2.5, 10), (2.5, 14)], 25).astype(int)
    assert picture[on_y - 1 : on_y + 2, on_x - 1 : on_x + 2].any()
    assert not picture[off_y - 1 : off_y + 2, off_x - 1 : off_x + 2].any()
