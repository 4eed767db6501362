import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from mmengine.runner import set_random_seed

from clinigate.models.detection.augment import RandomWarp

# isort: split
from mmdet.structures.bbox import HorizontalBoxes
from mmdet.structures.mask import BitmapMasks


def ellipse_at(x, y, shape=(90, 120)):
    rows, columns = np.indices(shape) + 0.5
    mask = (((columns - x) / 12) ** 2 + ((rows - y) / 8) ** 2 <= 1).astype(np.uint8)
    return {
        "img": np.dstack([mask * 255] * 3),
        "gt_bboxes": HorizontalBoxes(np.array([[x - 12, y - 8, x + 12, y + 8]], np.float32)),
        "gt_bboxes_labels": np.array([3]),
        "gt_ignore_flags": np.array([False]),
        "gt_masks": BitmapMasks(mask[None], *shape),
    }


@given(st.integers(0, 1000))
def test_box_and_mask_follow_the_object(seed):
    set_random_seed(seed)
    warp = RandomWarp(shift=0.1, zoom=(0.8, 1.2), rotate=180, mirrors=["horizontal", "vertical"])
    result = warp(ellipse_at(70, 40))
    bright = result["img"][..., 0] > 140
    left, top, width, height = cv2.boundingRect(bright.astype(np.uint8))
    box = result["gt_bboxes"].numpy()[0]
    np.testing.assert_allclose(box, [left, top, left + width, top + height], atol=1.5)
    rows, columns = np.nonzero(bright)
    centre = [columns.mean() + 0.5, rows.mean() + 0.5]
    np.testing.assert_allclose((box[:2] + box[2:]) / 2, centre, atol=0.3)
    assert (result["gt_masks"].masks[0] != bright).sum() < 0.1 * bright.sum()


def test_crops_of_a_large_image_show_both_its_one_object_and_its_background():
    set_random_seed(0)
    sample = ellipse_at(700, 100, shape=(800, 800))
    crops = [RandomWarp(crop=64)(sample) for _ in range(100)]
    assert {crop["img"].shape for crop in crops} == {(64, 64, 3)}
    assert 30 < sum(len(crop["gt_bboxes_labels"]) for crop in crops) < 70
    assert all(len(crop["gt_masks"]) == len(crop["gt_bboxes"]) for crop in crops)
