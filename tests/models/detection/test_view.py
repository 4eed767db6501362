import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from clinigate.models.backend import Photo
from clinigate.models.detection.view import BLANK, View, ViewSettings


def photo_with_region():
    pixels = np.full((60, 100, 3), (200, 10, 20), np.uint8)
    region = np.zeros((60, 100), bool)
    region[10:30, 40:80] = True
    region[10:20, 40:50] = False
    return Photo("a", pixels, "", region=region)


def test_the_region_is_cropped_enlarged_and_matted():
    view = View.of(photo_with_region(), ViewSettings(longest_side=999, upsample=4))
    assert view.pixels.shape == (80, 160, 3)
    assert (view.pixels[:39, :40] == BLANK).all()
    assert (view.pixels[40:] == (20, 10, 200)).all()
    assert view.boxes_from_photo(np.array([[50, 20, 53, 25]])).tolist() == [[40, 40, 52, 60]]


def test_without_matting_the_region_is_ignored():
    view = View.of(photo_with_region(), ViewSettings(longest_side=50, upsample=4, matte=False))
    assert view.pixels.shape == (30, 50, 3)
    assert (view.pixels == (20, 10, 200)).all()
    assert view.covers(np.array([[0, 0, 4, 4]])).all()


def test_an_object_belongs_to_the_region_that_holds_its_centre():
    view = View.of(photo_with_region(), ViewSettings(longest_side=40))
    boxes = np.array([[70, 20, 84, 28], [42, 12, 52, 18], [0, 0, 4, 4]])
    assert view.covers(boxes).tolist() == [True, False, False]


@given(st.integers(40, 300), st.integers(40, 70), st.integers(20, 25))
def test_boxes_and_masks_come_back_where_they_were(side, left, top):
    view = View.of(photo_with_region(), ViewSettings(longest_side=side))
    box = np.array([[left, top, left + 9, top + 5]])
    np.testing.assert_allclose(view.boxes_to_photo(view.boxes_from_photo(box)), box)
    mask = np.zeros((60, 100), bool)
    mask[top : top + 5, left : left + 9] = True
    back = view.map_to_photo(view.mask_from_photo(mask).astype(np.float32)) > 0.5
    assert (back & mask).sum() / (back | mask).sum() > 0.7
