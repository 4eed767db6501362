"""Files change over the months, and each photo keeps its side."""

import shutil

import pandas as pd
import pytest
from PIL import Image

from clinigate.data_contracts.images import find_images
from clinigate.data_contracts.split_settings import SplitSettings
from clinigate.data_contracts.splits import split
from clinigate.errors import InputError
from clinigate.models.bundle import Bundle, BundleSpec, Member, seen_keys
from tests.data_contracts.samples import checked, save, texture, write

COUNT = 24


@pytest.fixture
def resplit(tmp_path):
    """Replace the dataset by `pictures`, and give its rows in their order."""

    def run(pictures, patients=None):
        folder = tmp_path / "data"
        shutil.rmtree(folder, ignore_errors=True)
        for name, picture in pictures.items():
            save(folder / name, picture)
        if patients:
            rows = [f"{name},{patient}" for name, patient in zip(pictures, patients, strict=True)]
            write(folder / "manifest.csv", "\n".join(["image,patient_id", *rows]))
        table = split(checked(folder).manifest, SplitSettings(), tmp_path / "ledger.csv").table
        return table.loc[list(pictures)]

    return run


def named(pattern, change=lambda picture: picture, seeds=range(COUNT), first=0):
    pictures = (Image.fromarray(texture(seed, (192, 128))) for seed in seeds)
    return {pattern.format(n): change(picture) for n, picture in enumerate(pictures, first)}


def cropped(picture):
    return picture.crop((25, 15, 180, 120))


def sides(table):
    return table[["subset", "fold"]].reset_index(drop=True)


def trained_on(table):
    member = Member(weights="", sha256="", seen=seen_keys(table[table["subset"] != "test"]))
    return Bundle(None, BundleSpec.model_construct(members=[member], threshold_seen=[]))


@pytest.mark.parametrize(
    "changed",
    [
        named("{}.png"),
        named("export/photo {}.webp", lambda picture: picture.resize((128, 128))),
        named("{}.png", cropped, range(4)) | named("{}.png", seeds=range(4, COUNT), first=4),
        named("a/{}.png", cropped, range(4)) | named("b/{}.png", seeds=range(4, COUNT), first=4),
    ],
)
def test_a_changed_file_keeps_its_side_and_counts_as_seen(resplit, changed):
    before = resplit(named("{}.jpg"))
    for pictures in (changed, changed, named("{}.bmp")):
        after = resplit(pictures)
        pd.testing.assert_frame_equal(sides(after), sides(before))
        assert list(trained_on(before).seen_rows(after)) == list(before["subset"] != "test")


def test_a_patient_whose_photos_were_all_replaced_counts_as_seen(resplit):
    patients = [f"p{n}" for n in range(COUNT)]
    before = resplit(named("{}.png"), patients)
    after = resplit(named("later{}.png", seeds=range(100, 100 + COUNT)), patients)
    assert list(trained_on(before).seen_rows(after)) == list(before["subset"] != "test")


def test_reused_file_names_link_nobody(resplit):
    before = resplit(named("{}.png"), [f"p{n}" for n in range(COUNT)])
    seeds = range(1, COUNT + 1)
    after = resplit(named("{}.png", seeds=seeds), [f"p{n}" for n in seeds])
    assert list(after["subset"][:-1]) == list(before["subset"][1:])


@pytest.mark.parametrize(
    ("pattern", "prefixes"),
    [("crop{}.png", (None, None)), ("{}.png", (None, None)), ("{}.png", "ps")],
)
def test_photos_that_cannot_be_followed_are_not_dealt_again(resplit, pattern, prefixes):
    old, new = (prefix and [f"{prefix}{n}" for n in range(COUNT)] for prefix in prefixes)
    before = resplit(named("{}.png"), old)
    with pytest.raises(InputError, match="24 photos are gone, and 24 unknown"):
        resplit(named(pattern, cropped, range(COUNT)[::-1]), new)
    assert resplit(named("{}.png"), old).equals(before)


def test_crops_keep_their_sides_after_a_run_beside_the_originals(resplit):
    originals, crops = named("{}.png"), named("crop{}.png", cropped)
    before = resplit(originals)
    resplit(originals | crops)
    pd.testing.assert_frame_equal(sides(resplit(crops)), sides(before))


def test_real_photos_keep_their_sides_and_others_on_the_same_rig_take_none(resplit, real_data):
    files = find_images(real_data / "biohit/dataset")
    before = resplit({f"{n}.jpg": Image.open(file) for n, file in enumerate(files[:30])})
    small = [Image.open(file).resize((224, 224)) for file in files]
    after = resplit({f"small{n}.png": picture for n, picture in enumerate(small[:60])})
    assert list(after["subset"][:30]) == list(before["subset"])
    assert list(after["earlier"].dropna()) == list(before["sha256"])
