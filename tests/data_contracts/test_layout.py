import pytest

from clinigate.data_contracts.draft import accept_exclusions, draft_contract
from clinigate.data_contracts.reading import manifest_of_files
from clinigate.errors import InputError
from tests.data_contracts.samples import blob, checked, cohort, found, photos, save, texture, write


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.JPG", "masks/{}.png"),
        ("set/dataset/{}.jpg", "set/groundtruth/mask/{}.bmp"),
        ("photos/{}.jpg", "drawn/{}.png"),
        ("img/{}.png", "gt/{}_segmentation.png"),
        ("{}.png", "{}_mask.png"),
        ("all/{}.jpg", "all/{}.png"),
        ("{}/images/a.jpg", "{}/masks/a.png"),
        ("tongue_segmentation/images/{}/1.jpg", "tongue_segmentation/labels/{}/1.png"),
    ],
)
def test_masks_are_matched_to_their_images(tmp_path, image, mask):
    names = {"train": 1, "test": 2, "val": 3}
    photos(tmp_path, [image.format(name) for name in names])
    for name, rows in names.items():
        save(tmp_path / mask.format(name), blob() * (blob().cumsum(axis=0) <= 255 * (rows + 8)))
    result = checked(tmp_path)
    assert result.passed
    assert len(result.manifest.table) == 3
    for name, rows in names.items():
        assert result.manifest.mask(image.format(name), "mask").sum() == 20 * (rows + 8)


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        (["x/ill/1.jpg", "x/well/1.jpg"], {"label": ["ill", "well"]}),
        (["a/visit 1/1.jpg", "b/visit 2/1.jpg"], {"label": ["a", "b"]}),
        (["test/a/1.jpg", "val/b/1.jpg"], {"split": ["test", "validation"], "label": ["a", "b"]}),
        (["a/p01/1.jpg", "b/p02/1.jpg"], {"label": ["a", "b"], "patient_id": ["p01", "p02"]}),
        (
            ["site_a/0/1.jpg", "site_b/1/1.jpg"],
            {"clinic": ["site_a", "site_b"], "label": ["0", "1"]},
        ),
    ],
)
def test_folders_give_columns(tmp_path, images, expected):
    photos(tmp_path, images)
    assert checked(tmp_path).manifest.table[list(expected)].to_dict("list") == expected


@pytest.mark.parametrize("cell", ["pics\\舌 1.JPG", "./pics/舌 1.jpg", "舌 1", "C:\\old\\舌 1.JPG"])
def test_a_table_finds_its_images_however_they_are_typed(tmp_path, cell):
    photos(tmp_path, ["pics/舌 1.JPG"])
    write(tmp_path / "list.csv", f"Subject;Photo;Hospital;Diagnosis\n007;{cell};NA;ill")
    row = checked(tmp_path).manifest.table.loc["pics/舌 1.JPG"]
    assert row[["patient_id", "clinic", "diagnosis"]].tolist() == ["007", "NA", "ill"]


def test_a_missing_image_is_not_taken_for_its_namesake(tmp_path):
    photos(tmp_path, ["a/1.jpg", "a/2.jpg"])
    write(tmp_path / "manifest.csv", "image,label\na/2.jpg,x\nb/1.jpg,y")
    faults = found(checked(tmp_path))
    assert (faults["missing-image"], faults["not-in-table"]) == (["b/1.jpg"], ["a/1.jpg"])


def test_a_table_may_name_the_masks_and_lie_apart_from_the_data(tmp_path):
    photos(tmp_path, ["a.jpg"])
    save(tmp_path / "other.png", blob())
    for table, up in ((tmp_path / "t.csv", ""), (tmp_path / "lists/t.csv", "../")):
        result = checked(write(table, f"image,mask\n{up}a.jpg,{up}other.png"))
        assert list(found(result)) == ["no-patient-ids"]
        assert result.manifest.mask(f"{up}a.jpg", "mask").sum() == 240


def test_a_table_of_patients_that_cannot_be_used_is_not_passed_over(tmp_path):
    photos(tmp_path, ["a.jpg"])
    (tmp_path / "list.csv").write_bytes("image,patient\na.jpg,Müller".encode("cp1252"))
    with pytest.raises(InputError, match="UTF-8"):
        checked(tmp_path)


def test_loose_files_take_their_own_rows_of_a_larger_table(tmp_path):
    photos(tmp_path, ["a/1.jpg", "b/1.jpg", "c/1.jpg"])
    table = write(tmp_path / "t.csv", "image,patient,mm per pixel\na/1.jpg,1,0.1\nb/1.jpg,2,0.2")
    rows = manifest_of_files([tmp_path / "b"], table).table
    assert rows[["patient_id", "mm_per_pixel", "width"]].to_records().tolist() == [
        ("1.jpg", "2", 0.2, 48)
    ]
    with pytest.raises(InputError, match="not in the table"):
        manifest_of_files([tmp_path / "c/1.jpg"], table)


def test_a_drafted_contract_passes_once_its_exclusions_are_accepted(tmp_path, monkeypatch):
    from clinigate.data_contracts.contract import Contract
    from clinigate.settings import load

    monkeypatch.setenv("CLINIGATE_CACHE", str(tmp_path / "cache"))
    data = cohort(tmp_path / "data", "Diagnosis,age", *["true,30", "no: #1,40"] * 3, "true,400")
    save(data / "1.png", texture(0))
    draft = draft_contract(data, "classification")
    assert not draft.result.passed
    assert (draft.target, draft.split.stratify) == ("diagnosis", "diagnosis")
    assert "cannot be promised" in draft.unknown[0]
    accepted = draft_contract(data, "classification", accept_exclusions=True)
    assert accept_exclusions(draft.text) == accepted.text
    assert load(Contract, write(tmp_path / "c.yaml", accepted.text)) == accepted.result.contract
    assert accepted.result.passed
    assert len(accepted.result.manifest.usable("diagnosis").table) == 4
    with pytest.raises(InputError, match="nothing to train detection on"):
        draft_contract(data, "detection")


def test_a_folder_for_each_patient_becomes_one_pattern(tmp_path):
    photos(tmp_path, [f"p{n}/images/1.jpg" for n in range(5)])
    for n in range(5):
        save(tmp_path / f"p{n}/masks/1.png", blob())
    result = checked(tmp_path)
    assert result.findings == []
    assert result.contract.annotations["mask"].path == ["*/masks"]
    assert result.manifest.table["patient_id"].nunique() == 5


@pytest.mark.parametrize("slipped", ["a/2025/p06/1.jpg", "a/2025/P31/1.jpg"])
def test_a_folder_slipped_in_above_the_patients_is_an_error(tmp_path, slipped):
    photos(tmp_path, ["a/p06/1.jpg", "b/p7/1.jpg", "b/p120/visit 2/1.jpg", slipped])
    result = checked(tmp_path, folders=["label", "patient_id"])
    assert found(result, "error") == {"misplaced-patient": [slipped]}


def test_a_given_split_with_an_odd_value_is_an_error_and_never_dropped(tmp_path):
    table = cohort(tmp_path / "table", "set", "train", "train", "test", "external")
    photos(tmp_path / "folders", [f"{side}/a/1.png" for side in ("train", "test", "external")])
    assert found(checked(table), "error") == {"bad-value": ["3.png"]}
    assert found(checked(tmp_path / "folders"), "error") == {"bad-value": ["external/a/1.png"]}


def test_a_second_table_of_other_images_is_not_passed_over(tmp_path):
    photos(tmp_path, [f"{n}.png" for n in range(3)])
    write(tmp_path / "train.csv", "image,label\n0.png,a\n1.png,b")
    write(tmp_path / "test.csv", "image,label\n2.png,a")
    with pytest.raises(InputError, match=r"both train\.csv and test\.csv"):
        checked(tmp_path)
    write(tmp_path / "all.csv", "image,label\n0.png,a\n1.png,b\n2.png,a")
    assert len(checked(tmp_path).manifest.table) == 3
