import csv

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from clinigate.data_contracts import check as checking
from clinigate.data_contracts.check import check
from clinigate.data_contracts.measures import measure_photo
from tests.data_contracts.samples import checked, found, save, texture

SIZE = (240, 180)


def captioned(photo):
    photo = ImageOps.expand(photo, 12, "white")
    ImageDraw.Draw(photo).text((14, 14), "day 1", font_size=20)
    return photo


EDITS = {
    "resaved": lambda photo: photo,
    "resized": lambda photo: photo.resize((120, 90)),
    "stretched": lambda photo: photo.resize((240, 220)),
    "cropped": lambda photo: photo.crop((60, 10, 230, 130)),
    "mirrored": ImageOps.mirror,
    "turned": lambda photo: photo.rotate(90, expand=True),
    "recoloured": lambda photo: Image.fromarray(np.uint8(np.asarray(photo) ** 0.9 * [1.5, 1.1, 1])),
    "captioned": captioned,
    "everything": lambda photo: ImageOps.mirror(photo.crop((0, 30, 190, 180))).convert("L"),
}


def test_each_kind_of_copy_is_grouped_with_its_original_alone(tmp_path):
    for seed, (name, edit) in enumerate(EDITS.items()):
        photo = Image.fromarray(texture(seed, SIZE))
        save(tmp_path / f"{name}.png", photo)
        save(tmp_path / f"{name}2.jpg", edit(photo), quality=60)
    assert checked(tmp_path).duplicates == sorted([f"{n}.png", f"{n}2.jpg"] for n in EDITS)


@pytest.mark.parametrize("corner", [(60, 80), (40, 45)])
def test_people_on_one_rig_are_not_copies_though_their_copies_are(tmp_path, corner):
    for person in range(1, 7):
        photo = texture(0, SIZE)
        photo[corner[0] :, corner[1] :][:60, :80] = texture(person, (80, 60)) // 3 + 90
        save(tmp_path / f"{person}.jpg", photo)
    save(tmp_path / "again.jpg", photo[10:, 20:])
    assert checked(tmp_path).duplicates == [["6.jpg", "again.jpg"]]


def test_two_clusters_of_close_copies_become_one_group(tmp_path):
    photo = texture(0, SIZE)
    for quality in range(70, 80):
        save(tmp_path / f"a{quality}.jpg", photo, quality=quality)
        save(tmp_path / f"b{quality}.jpg", photo[30:, 40:], quality=quality)
    assert list(map(len, checked(tmp_path).duplicates)) == [20]


def test_a_later_scan_measures_only_new_files_and_keeps_no_picture(tmp_path, monkeypatch):
    data, cache, measured = tmp_path / "data", tmp_path / "cache", []

    def counting(path):
        measured.append(path.name)
        return measure_photo(path)

    monkeypatch.setattr(checking, "measure_photo", counting)
    for seed in range(3):
        save(data / f"{seed}.jpg", texture(seed, SIZE))
    assert check(data, cache=cache).duplicates == []
    save(data / "new.jpg", texture(1, SIZE)[20:])
    assert check(data, cache=cache).duplicates == [["1.jpg", "new.jpg"]]
    assert sorted(measured) == ["0.jpg", "1.jpg", "2.jpg", "new.jpg"]
    assert not any(b"JFIF" in file.read_bytes() for file in cache.iterdir())


@pytest.mark.slow
def test_the_known_copies_among_real_throats_are_grouped(real_data):
    result = checked(real_data / "throats")
    group = result.manifest.table["group"]
    with (real_data / "throats_some_duplicates.csv").open() as file:
        assert all(group[pair["a"]] == group[pair["b"]] for pair in csv.DictReader(file))
    conflicts = found(result)["duplicate-label-conflict"]
    assert {"healthy/0tgr54kkyu.JPG", "strep/8jjfjjfjwo.JPG"} <= set(conflicts)
    assert sum(map(len, result.duplicates)) < 125


@pytest.mark.slow
def test_real_tongues_of_different_people_are_never_grouped(real_data):
    assert checked(real_data / "tonguexpert").duplicates == []
    result = checked(real_data / "biohit")
    assert result.duplicates == []
    masks = {code: [int(f[17:-4]) for f in files] for code, files in found(result).items() if files}
    assert masks == {"inverted-mask": [266, 278, 284], "mask-specks": [112, 267, 285, 289, 80]}
