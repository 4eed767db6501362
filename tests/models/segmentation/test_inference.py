import numpy as np
import pytest
import torch
from mmseg.models import SegDataPreProcessor
from scipy import ndimage
from torch.nn.functional import avg_pool2d

from clinigate.errors import InputError
from clinigate.models.backend import Case, Photo
from clinigate.models.segmentation import predict

SLIDE = {"test_cfg": {"mode": "slide", "crop_size": 128, "stride": 96}}


class ColourNetwork(torch.nn.Module):
    """Class 1 is red and class 2 green, after a blur that sees black beyond the view's edge."""

    def __init__(self, outputs=1, blur=1):
        super().__init__()
        self.outputs, self.blur = outputs, blur
        self.data_preprocessor = SegDataPreProcessor(bgr_to_rgb=True)

    def encode_decode(self, inputs, _shapes):
        blurred = avg_pool2d(inputs[:, : self.outputs], self.blur, 1, self.blur // 2)
        return torch.cat([0 * blurred[:, :1], (blurred - 127.5) / 16], dim=1)


def run(pixels, network=None, region=None, threshold=0.5, **keys):
    config = {"bf16": False, "model": {}, "size": 64} | keys
    case = Case("a", (Photo("a", pixels, "", region=region),))
    return predict(config, [network or ColourNetwork()], [case], threshold)[0]


def painted(*channels):
    planes = [*channels, *[np.zeros_like(channels[0])] * (3 - len(channels))]
    return np.dstack(planes).astype(bool).astype(np.uint8) * 255


def iou(first, second):
    return ((first > 0) & (second > 0)).sum() / ((first > 0) | (second > 0)).sum()


def test_a_close_up_is_far_more_exact_than_one_look(discs):
    truth = discs((700, 150, 40, 1), shape=(600, 900))
    assert iou(run(painted(truth)).mask, truth) < 0.97
    assert iou(run(painted(truth), close_ups=0.5, mirror=True).mask, truth) > 0.99


def test_every_object_and_class_is_kept_unless_the_recipe_says_largest(discs):
    red, green = discs((20, 20, 12, 1), (80, 50, 6, 1)), discs((50, 45, 8, 1))
    keys = {"size": (64, 96), "network": ColourNetwork(2)}
    assert np.array_equal(run(painted(red, green), **keys).mask, red + 2 * green)
    only = run(painted(red, green), clean_up="largest", **keys).mask
    assert np.array_equal(only, discs((20, 20, 12, 1)))


@pytest.mark.parametrize("keys", [{}, {"close_ups": 0.5, "clean_up": "largest"}, {"model": SLIDE}])
@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (70, 50)])
def test_a_blank_photo_of_any_shape_gives_an_empty_mask(keys, shape):
    found = run(np.zeros((*shape, 3), np.uint8), **keys)
    assert found.mask.shape == found.probabilities.shape[1:] == shape
    assert not found.mask.any()


def test_tiles_leave_no_seams():
    pixels = np.random.default_rng(0).integers(90, 170, (320, 416, 3), np.uint8)
    network = ColourNetwork(blur=9)
    tiled = run(pixels, network, model=SLIDE).probabilities
    in_one = run(pixels, network, size=(320, 416)).probabilities
    assert np.abs(tiled - in_one).max() < 0.002
    abutting = {"test_cfg": SLIDE["test_cfg"] | {"stride": 128}}
    assert np.abs(run(pixels, network, model=abutting).probabilities - in_one).max() > 0.3


def test_hundreds_of_touching_objects_are_counted_across_tiles_and_only_in_the_region(discs):
    centres = [
        (x + dx, y) for x in range(15, 470, 32) for dx in (0, 11) for y in range(12, 300, 20)
    ]
    objects, cores = (discs(*[(*c, r, 1) for c in centres], shape=(310, 490)) for r in (6, 3))
    region = np.zeros(objects.shape, bool)
    region[22:, 36:] = True
    pixels = painted(objects - cores, cores)
    found = run(pixels, ColourNetwork(2), region, model=SLIDE, clean_up="split")
    assert found.instances.max() == sum(region[y, x] for x, y in centres) == 392
    assert ndimage.label(found.mask)[1] == 196
    assert np.array_equal(found.mask, objects * region)
    assert not found.probabilities[0][~region].any()


def test_a_stride_that_skips_pixels_is_refused():
    with pytest.raises(InputError, match="stride"):
        run(painted(np.ones((9, 9))), model={"test_cfg": SLIDE["test_cfg"] | {"stride": 200}})
