import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from clinigate.data_contracts.images import decode, find_files, find_images, read_image
from clinigate.errors import InputError
from tests.data_contracts.samples import save, texture, write

RAMP = np.tile(np.arange(256, dtype=np.uint8), (8, 1))


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.bmp", "RGB"), ("a.png", "RGBA"), ("a.jpg", "CMYK"), ("a.heic", "RGB"), ("a.tif", "RGB")],
)
def test_every_format_gives_the_same_colours(tmp_path, name, mode):
    pixels = np.full((32, 32, 3), (200, 90, 40), np.uint8)
    path = save(tmp_path / name, Image.fromarray(pixels).convert(mode))
    assert np.abs(read_image(path).astype(int) - pixels).max() <= 3
    assert (read_image(path.read_bytes()) == read_image(path)).all()


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("white", [255, 4095, 65535])
def test_sixteen_bit_grey_keeps_its_range(tmp_path, name, white):
    path = save(tmp_path / name, np.rint(RAMP / 255 * white).astype(np.uint16))
    assert (read_image(path)[..., 0] == RAMP).all()


@pytest.mark.parametrize(("kind", "expected"), [("MONOCHROME2", RAMP), ("MONOCHROME1", 255 - RAMP)])
def test_dicom_reads_with_bone_white(tmp_path, kind, expected):
    from pydicom import Dataset

    dataset = Dataset()
    dataset.SOPClassUID = "1.2.840.10008.5.1.4.1.1.7"
    dataset.set_pixel_data(np.rint(RAMP / 255 * 4095).astype(np.uint16), kind, 12)
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    assert (read_image(tmp_path / "a.dcm")[..., 0] == expected).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_photos_come_upright_at_any_scale(tmp_path, orientation, name):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / name, texture(0, (96, 64)), exif=exif)
    upright = ImageOps.exif_transpose(Image.open(path))
    assert (read_image(path) == np.asarray(upright)).all()
    assert decode(path, at_least=20).size == upright.size
    assert upright.size == ((64, 96) if orientation > 4 else (96, 64))


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("share", [0, 0.02, 0.7])
def test_a_file_cut_short_is_refused_by_name(tmp_path, name, share):
    content = save(tmp_path / name, texture(0, (200, 200))).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=name):
        decode(tmp_path / name, at_least=20)


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    content = bytearray(save(tmp_path / "a.png", RAMP).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(InputError, match="120 megapixels"):
        read_image(bytes(content))


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.jpg").open("wb") as file:
        file.truncate(600_000_000)
    with pytest.raises(InputError, match="500 MB"):
        read_image(tmp_path / "a.jpg")


def test_system_files_are_ignored_and_any_name_is_found(tmp_path):
    wanted = ["A B.JPG", "x/舌 1.jpeg"]
    for name in [*wanted, ".DS_Store", "Thumbs.db", "._A B.JPG", "__MACOSX/a.jpg"]:
        write(tmp_path / name, "")
    (tmp_path / "x" / "loop").symlink_to(tmp_path)
    assert find_files(tmp_path) == wanted
    assert find_images(tmp_path) == [tmp_path / name for name in wanted]
