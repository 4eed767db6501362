import json

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage.draw import disk, ellipse
from typer.testing import CliRunner

from clinigate.cli import app
from clinigate.data_contracts.check import check
from clinigate.data_contracts.images import read_image
from clinigate.data_contracts.masks import read_mask
from clinigate.errors import InputError
from clinigate.pipelines.prickles import blobs
from clinigate.pipelines.prickles.blobs import PrelabelSettings
from clinigate.settings import load

TIP, MARGIN, CENTRE = (70, 125), (28, 75), (70, 75)
RED = (125, 68, 70)


def tongue(spots=((TIP, RED), (MARGIN, RED)), radius=2.2):
    pixels, region = np.full((150, 140, 3), 60, np.uint8), np.zeros((150, 140), bool)
    region[ellipse(75, 70, 62, 52)] = True
    pixels[region] = (133, 93, 92)
    for (x, y), colour in spots:
        pixels[disk((y, x), radius)] = colour
    return pixels, region


def centres(pixels, region, **changes):
    settings = PrelabelSettings(**changes)
    boxes = blobs.detect(blobs.patches(pixels, region, settings), settings)
    return (boxes[:, :2] + boxes[:, 2:]) / 2


@pytest.fixture
def project(tmp_path):
    for folder in ("photos", "masks"):
        (tmp_path / folder).mkdir()
    for name, spots in {"a": [(TIP, RED)], "舌 b": [(TIP, RED), (MARGIN, RED)]}.items():
        pixels, region = tongue(spots)
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{name}.png")
        Image.fromarray(region).save(tmp_path / "masks" / f"{name}.png")
    return tmp_path


def prelabel(folder, *options):
    places = [folder / "photos", "--masks", folder / "masks", "--out", folder / "labels"]
    return CliRunner().invoke(app, ["prelabel", *map(str, places), *options])


def correct(file, boxes):
    document = json.loads(file.read_text())
    document["shapes"] = [document["shapes"][0] | {"points": box} for box in boxes]
    file.write_text(json.dumps(document, indent=2))
    return file.read_bytes()


def test_redmean_takes_the_mean_of_the_two_reds():
    expected = np.sqrt((2 + 150 / 256) * 100**2 + 4 * 30**2 + (2 + 105 / 256) * 40**2)
    assert blobs.redmean((200, 50, 60), (100, 80, 20)) == pytest.approx(expected)


def test_the_defaults_are_the_papers_table():
    settings = PrelabelSettings()
    assert list(settings.root_centre.model_dump().values()) == [
        60,
        100,
        2,
        8,
        4,
        25,
        0.8,
        0.8,
        0.5,
        85,
    ]
    assert list(settings.tip.model_dump().values()) == [60, 100, 2, 4, 2, 40, 0.4, 0.4, 0.4, 100]
    assert settings.margin == settings.tip


@pytest.mark.parametrize("local_contrast", [True, False])
def test_red_spots_are_found_and_blue_ones_are_not(local_contrast):
    found = centres(*tongue([(TIP, RED), (MARGIN, (60, 68, 150))]), local_contrast=local_contrast)
    assert found == pytest.approx(np.array([TIP]) + 0.5, abs=0.3)


@pytest.mark.parametrize(("least", "step"), [(98, 2), (97.9, 2.1), (99, 5), (94, 2)])
def test_too_few_thresholds_for_a_spot_to_repeat_in_are_refused(least, step):
    tip = {"min_threshold": least, "threshold_step": step, "min_repeatability": 4}
    with pytest.raises(ValueError, match="nothing could be found"):
        PrelabelSettings(tip=tip)
    assert len(centres(*tongue([(TIP, RED)]), tip=tip | {"min_repeatability": 1})) == 1


def test_a_streak_passes_at_the_tip_but_is_a_crack_in_the_centre():
    spots = [((x, y + step), RED) for x, y in (TIP, CENTRE) for step in (-2, 0, 2)]
    assert centres(*tongue(spots, 2)) == pytest.approx(np.array([TIP]) + 0.5, abs=0.3)


def test_a_larger_and_brighter_photo_gives_the_same_spots():
    pixels, region = tongue()
    large = cv2.resize(cv2.convertScaleAbs(pixels, alpha=1.6), None, fx=4, fy=4)
    found = centres(large, np.kron(region, np.ones((4, 4), bool)), widest_tongue=104)
    assert found / 4 == pytest.approx(centres(pixels, region), abs=0.5)


def test_drafts_read_back_as_a_dataset_with_their_corrections(project):
    assert prelabel(project).exit_code == 0
    correct(project / "labels" / "a.json", [[[50, 60], [55, 66]]])
    manifest = check(project / "labels", None, None).manifest
    (target,) = manifest.annotations
    assert manifest.classes(target) == ("prickle",)
    assert manifest.objects("a.png", target).boxes.tolist() == [[50, 60, 55, 66]]
    assert len(manifest.objects("舌 b.png", target).boxes) == 2


def test_the_search_learns_from_corrections_and_redoes_only_untouched_drafts(project):
    labels = project / "labels"
    faint = (129, 80, 81)
    for name in ("a", "舌 b", "c"):
        pixels, region = tongue([(TIP, RED), (MARGIN, faint)])
        Image.fromarray(pixels).save(project / "photos" / f"{name}.png")
        Image.fromarray(region).save(project / "masks" / f"{name}.png")
    prelabel(project)
    assert len(json.loads((labels / "舌 b.json").read_text())["shapes"]) == 1
    corrected = correct(
        labels / "a.json", [[[x - 2, y - 2], [x + 3, y + 3]] for x, y in (TIP, MARGIN)]
    )
    ticked = (labels / "c.json").read_text().replace('"checked": false', '"checked": true')
    (labels / "c.json").write_text(ticked)
    (labels / "c.png").unlink()

    result = prelabel(project, "--search")
    assert "recall from 0.50 to 1.00" in result.output
    assert (labels / "a.json").read_bytes() == corrected
    assert (labels / "c.json").read_text() == ticked
    assert len(json.loads((labels / "舌 b.json").read_text())["shapes"]) == 2
    assert load(PrelabelSettings, labels / "prelabel.yaml").margin != PrelabelSettings().margin


def test_a_second_run_overwrites_nothing(project):
    prelabel(project)
    (project / "labels" / "a.json").write_text("half a file")
    Image.new("RGB", (140, 150)).save(project / "photos" / "舌 b.png")
    before = {file: file.read_bytes() for file in (project / "labels").iterdir()}
    result = prelabel(project)
    assert {file: file.read_bytes() for file in (project / "labels").iterdir()} == before
    assert "another photo of the same name" in result.output


@pytest.mark.parametrize(
    ("mask", "reason"),
    [
        (~tongue()[1], "looks inverted"),
        (tongue()[1] & False, "no tongue"),
        (tongue()[1][:99], "size"),
    ],
)
def test_a_faulty_mask_is_named_and_never_becomes_an_empty_label(project, mask, reason):
    Image.fromarray(mask).save(project / "masks" / "a.png")
    result = prelabel(project)
    assert reason in result.output
    assert [file.name for file in (project / "labels").glob("*.json")] == ["舌 b.json"]


def test_a_photo_that_labelme_cannot_open_is_converted(project):
    photo = project / "photos" / "a.png"
    Image.open(photo).save(photo.with_suffix(".tif"))
    photo.unlink()
    prelabel(project)
    assert np.array_equal(
        read_image(project / "labels" / "a.png"), read_image(photo.with_suffix(".tif"))
    )


def test_searching_needs_a_corrected_file(project):
    prelabel(project)
    error = prelabel(project, "--search").exception
    assert isinstance(error, InputError)
    assert "no corrected file" in str(error)


def test_a_real_tongue_gets_candidates_of_a_prickles_size_on_the_tongue_only(real_data):
    region = read_mask(real_data / "biohit/groundtruth/mask/100.png") > 0
    settings = PrelabelSettings()
    pixels = read_image(real_data / "biohit/dataset/100.jpg")
    boxes = blobs.detect(blobs.patches(pixels, region, settings), settings)
    x, y = ((boxes[:, :2] + boxes[:, 2:]) // 2).astype(int).T
    assert 80 < len(boxes) < 250
    assert region[y, x].all()
    assert 3 < np.median(boxes[:, 2] - boxes[:, 0]) < 7
