import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmengine.runner import set_random_seed
from scipy import ndimage

from clinigate.models.backend import Photo
from clinigate.models.segmentation.options import Scale
from clinigate.models.segmentation.views import RandomView, tile_factor, whole


def view_of(mask, size, **keys):
    sample = {"img": np.dstack([mask * 255] * 3), "gt_seg_map": mask, "frame": whole(mask)}
    return RandomView(**keys)(sample | {"view_size": size})


@pytest.mark.parametrize("step", [1, 2, 4])
def test_an_unposed_view_is_the_resized_photo_that_prediction_sees(discs, step):
    small = discs((30, 20, 9, 1))
    view = view_of(np.kron(small, np.ones((step, step), np.uint8)), small.shape)
    assert np.array_equal(view["gt_seg_map"], small)
    assert np.array_equal(view["img"][..., 0], small * 255)


@given(st.integers(0, 1000))
def test_labels_move_with_the_photo(seed):
    set_random_seed(seed)
    mask = np.zeros((400, 600), np.uint8)
    mask[150:260, 220:330] = 1
    view = view_of(mask, (96, 128), zoom=(2, 2.2), rotate=180, shear=10, mirrors=["vertical"])
    in_photo = ndimage.center_of_mass(view["img"][..., 0])
    assert ndimage.center_of_mass(view["gt_seg_map"]) == pytest.approx(in_photo, abs=0.3)


def test_a_region_is_tiled_at_one_size_whatever_the_camera():
    for side in (100, 400):
        photo = Photo(
            "a", np.zeros((side, side, 3), np.uint8), "", region=np.ones((side,) * 2, bool)
        )
        assert tile_factor(photo, Scale(region_size=200)) * side == 200
