import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from clinigate.data_contracts.masks import encode_rle, paint, read_mask, window_rle
from clinigate.errors import InputError
from tests.data_contracts.samples import blob, checked, found, photos, save

TRUTH = blob(1)
TWO = TRUTH + 2 * np.roll(TRUTH, 12, axis=0)


def palette(indices):
    picture = Image.fromarray(indices)
    picture.putpalette([255, 255, 255, 0, 0, 0, 9, 9, 200])
    return picture


def coloured(indices, *colours):
    return np.array([(0,) * len(colours[0]), *colours], np.uint8)[indices]


BINARY = {
    "ones.png": TRUTH,
    "white.png": TRUTH * 255,
    "bit.png": Image.fromarray(TRUTH.astype(bool)),
    "palette.png": palette(TRUTH),
    "red.png": coloured(TRUTH, (255, 0, 0)),
    "rgb.bmp": coloured(TRUTH, (255, 255, 255)),
    "alpha.png": coloured(TRUTH, (0, 0, 0, 255)),
    "deep.png": TRUTH.astype(np.uint16) * 65535,
    "soft.png": cv2.GaussianBlur(TRUTH * 255, (0, 0), 0.7),
    "lossy.jpg": TRUTH * 255,
}


def test_a_binary_mask_is_the_same_however_it_was_saved(tmp_path):
    photos(tmp_path / "images", [name.split(".")[0] + ".png" for name in BINARY])
    for name, mask in BINARY.items():
        assert (read_mask(save(tmp_path / "masks" / name, mask)) == TRUTH).all(), name
    result = checked(tmp_path)
    assert result.passed
    assert result.manifest.classes("mask") == ("mask",)
    for image in result.manifest.table.index:
        assert (result.manifest.mask(image, "mask") == TRUTH).all(), image


@pytest.mark.parametrize(
    "stored",
    [np.array, palette, lambda m: m * 127, lambda m: coloured(m, (128, 0, 0), (0, 128, 0))],
)
def test_a_class_keeps_its_index_in_a_mask_that_lacks_the_others(tmp_path, stored):
    photos(tmp_path / "images", ["a.png", "b.png"])
    save(tmp_path / "masks/a.png", stored(TWO))
    save(tmp_path / "masks/b.png", stored(TRUTH * 2))
    manifest = checked(tmp_path).manifest
    assert (manifest.mask("images/a.png", "mask") == TWO).all()
    assert (manifest.mask("images/b.png", "mask") == TRUTH * 2).all()


@pytest.mark.parametrize("mask", [TWO * 120, TWO * 2, coloured(TWO, (255, 0, 0), (0, 255, 0))])
def test_a_jpeg_mask_of_several_classes_is_refused_by_name(tmp_path, mask):
    with pytest.raises(InputError, match=r"several\.jpg is a JPEG mask with several classes"):
        read_mask(save(tmp_path / "several.jpg", mask, quality=95))


def test_each_faulty_mask_is_named_in_one_pass(tmp_path):
    photos(tmp_path / "images", [f"{n}.jpg" for n in range(24)])
    speck, dot = blob(), np.zeros_like(TRUTH)
    speck[1, 1] = dot[5:8, 5:8] = 255
    odd = [
        255 - blob(),
        blob(shape=(30, 40)),
        blob(0),
        speck,
        dot,
        blob() - np.eye(32, 48, dtype="u1") * TRUTH * 99,
    ]
    for n, mask in enumerate([*odd, *[blob()] * 17]):
        save(tmp_path / f"masks/{n}.png", mask)
    save(tmp_path / "masks/99.png", blob())
    assert found(checked(tmp_path)) == {
        "inverted-mask": ["masks/0.png"],
        "annotation-size": ["masks/1.png"],
        "empty-mask": ["masks/2.png"],
        "mask-specks": ["masks/3.png"],
        "mask-area": ["masks/4.png"],
        "unknown-class": ["masks/5.png"],
        "missing-annotation": ["images/23.jpg"],
        "missing-image": ["masks/99.png"],
        "no-patient-ids": [],
    }


def test_touching_instances_are_all_counted(tmp_path):
    photos(tmp_path / "images", ["a.png"])
    numbers = np.kron(np.arange(384).reshape(16, 24) * 7, np.ones((2, 2))).astype(np.uint16)
    save(tmp_path / "masks/a.png", numbers)
    manifest = checked(tmp_path).manifest
    objects = manifest.objects("images/a.png", "objects", masks=True)
    assert len(objects.boxes) == manifest.table["objects_count"].item() == 383
    assert objects.boxes[0].tolist() == [2, 0, 4, 2]
    assert objects.masks[-1] == encode_rle(numbers == numbers.max())
    assert (manifest.instances("images/a.png", "objects") == numbers // 7).all()


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40)))
def test_windowed_run_lengths_agree_with_the_coco_library(patch):
    mask = np.pad(patch, ((0, 0), (30, 0)))
    rle = encode_rle(mask)
    assert window_rle(patch, 30, 0, *mask.shape[::-1]) == rle
    canvas = np.zeros(mask.shape, np.uint8, order="F")
    paint(canvas, rle, 1)
    assert (canvas == mask).all()


def test_a_palette_in_another_order_is_an_error(tmp_path):
    photos(tmp_path, [f"images/{n}.png" for n in range(3)])
    masks = [palette(TWO), palette(TWO), palette(TWO).remap_palette([0, 2, 1])]
    for n, mask in enumerate(masks):
        save(tmp_path / f"masks/{n}.png", mask)
    assert found(checked(tmp_path), "error") == {"palette-conflict": ["masks/2.png"]}
