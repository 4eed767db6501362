import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from clinigate.cli import app
from clinigate.data_contracts.check import check
from clinigate.data_contracts.manifest import Manifest
from clinigate.errors import InputError
from clinigate.storage import folder_digest
from tests.data_contracts.samples import blob, checked, cohort, found, photos, save, texture, write

TABLE = "manifest.csv"


def test_faults_of_a_cohort_are_all_found_in_one_pass(tmp_path):
    rows = [
        "1,Tokyo ,M,ill",
        "1,tokyo,female,ill",
        "2,Tokyo,F,todo",
        "2,NA,F,well",
        "007,Tokyo,Male,well",
        "7,,M,well",
        ",Tokyo,M,ill",
        "8,Tokyo,M,ill",
        "9,Tokyo,M,well",
        "10,Tokyo,M,well",
    ]
    cohort(tmp_path, "Patient ID,site,gender,label", *rows)
    shutil.copy(tmp_path / "7.png", tmp_path / "8.png")
    write(tmp_path / "9.png", "")
    before = folder_digest(tmp_path)
    result = checked(tmp_path)
    assert found(result) == {
        "unreadable-image": ["9.png"],
        "missing-patient": ["6.png"],
        "patient-conflict": ["0.png", "1.png"],
        "patient-in-two-clinics": ["2.png", "3.png"],
        "duplicate-label-conflict": ["7.png", "8.png"],
        "duplicate-patient-conflict": ["7.png", "8.png"],
        "duplicates": ["7.png", "8.png"],
        "similar-ids": ["4.png", "5.png"],
        "unlabelled": ["2.png"],
        "missing-clinic": ["5.png"],
        "spellings": [],
    }
    table = result.manifest.table
    assert table["group"].tolist() == ["1", "1", "2", "2", "007", "007", "6.png", "8", "8", "10"]
    assert result.manifest.classes("clinic") == ("NA", "Tokyo")
    assert folder_digest(tmp_path) == before


def test_ids_may_be_each_clinics_own(tmp_path):
    cohort(tmp_path, "patient_id,clinic", "1,north", "1,south")
    assert "patient_ids: per_clinic" in checked(tmp_path).findings[0].message
    result = checked(tmp_path, table=TABLE, patient_ids="per_clinic")
    assert result.passed
    assert result.manifest.table["group"].tolist() == ["north/1", "south/1"]


def test_a_contract_maps_labels_and_excludes_by_condition(tmp_path):
    cohort(tmp_path, "dx,history", "COVID-19,", "sars,", "Flu,", "other,", "flu,Tumour")
    dx = {"map": {"covid-19": "a", "SARS": "b", "flu": "b", "other": None}, "positive": "a"}
    exclude = [
        {"where": {"history": ["tumour", "surgery"]}, "reason": "Altered anatomy"},
        {"files": ["gone.png"], "reason": "Old"},
    ]
    result = checked(tmp_path, table=TABLE, columns={"dx": dx}, exclude=exclude, synthetic=True)
    assert result.manifest.usable("dx").table["dx"].tolist() == ["a", "b", "b"]
    assert result.manifest.take(["0.png"]).classes("dx") == ("b", "a")
    assert result.excluded() == {"Altered anatomy": 1}
    assert found(result)["unused-exclusion"] == ["gone.png"]


def test_declared_and_stock_expectations_name_their_rows(tmp_path):
    cohort(tmp_path, "sex,age,code,blank", "F,30,a1,", ",31,a2,", "X,32,a3,", "M,130,a4,", "M,1,b,")
    columns = {
        "sex": {"required": True, "values": ["F", "M"]},
        "age": {"max": 120},
        "width": {"min": 48},
        "blank": {"min": 0},
        "absent": {},
    }
    stock = {"type": "expect_column_values_to_match_regex", "column": "code", "regex": "^a"}
    result = checked(tmp_path, table=TABLE, columns=columns, rows={"min": 9}, expectations=[stock])
    finding = result.findings[0]
    assert sorted(finding.files) == ["1.png", "2.png", "3.png", "4.png"]
    for words in ("blank is empty", "absent is missing", "found 5", "age is 130"):
        assert words in finding.message
    for faulty in ({"type": "expect_magic"}, stock | {"regex": "("}, stock | {"regx": "a"}):
        with pytest.raises(InputError):
            checked(tmp_path, table=TABLE, expectations=[faulty])


def test_paired_and_repeated_images_must_keep_their_distance_in_time(tmp_path):
    days = ["1,tongue,01", "1,xray,02", "2,tongue,01", "2,xray,09", "2,tongue,09", "3,tongue,01"]
    rows = [f"{row[:-2]}2021-04-{row[-2:]}" for row in [*days, "3,tongue,02"]]
    cohort(tmp_path, "patient_id,modality,taken_at", *rows)
    timing = [
        {"between": ["tongue", "xray"], "max_days": 1},
        {"between": ["tongue", "tongue"], "min_days": 2},
    ]
    faults = found(checked(tmp_path, table=TABLE, timing=timing))
    assert faults == {"timing": ["2.png", "3.png", "6.png", "5.png"]}


def test_a_given_split_is_verified(tmp_path):
    cohort(tmp_path, "patient_id,set,fold", "1,train,0", "1,Test,", "2,val,0", "2,val,1", "3,test,")
    assert found(checked(tmp_path)) == {"split-leak": ["3.png", "2.png", "1.png", "0.png"]}


@pytest.mark.parametrize("cue", ["clinic", "brightness", "image size", None])
def test_a_label_that_is_given_away_is_reported(tmp_path, cue):
    random = np.random.default_rng(0)
    ill = random.random(40) < 0.5
    clinics = ill if cue == "clinic" else random.random(40) < 0.5
    cohort(tmp_path, "label,clinic", *(f"{a},{b}" for a, b in zip(ill, clinics, strict=True)))
    for n in np.flatnonzero(ill):
        pixels = texture(n, (60, 40) if cue == "image size" else (48, 32))
        save(tmp_path / f"{n}.png", pixels // 2 if cue == "brightness" else pixels)
    messages = [f.message for f in checked(tmp_path).findings if f.code == "label-given-away"]
    assert f"{cue} alone predicts label" in messages[0] if cue else not messages


def test_the_saved_manifest_changes_with_a_mask_and_with_nothing_else(tmp_path):
    data = cohort(tmp_path / "data", "age", "30", "")
    for n in range(2):
        save(data / f"masks/{n}.png", blob())

    def saved(cache):
        check(data, cache=cache).manifest.save(tmp_path / "m.parquet")
        return (tmp_path / "m.parquet").read_bytes(), Manifest.load(tmp_path / "m.parquet").digest()

    first = saved(tmp_path / "cache")
    assert first[1] == check(data).manifest.digest()
    write(data / "notes.md", "")
    save(data / "masks/0.png", blob())
    assert saved(tmp_path / "cache") == saved(None) == first
    save(data / "masks/0.png", np.roll(blob(), 1))
    assert saved(tmp_path / "cache")[1] != first[1]


def test_the_command_prints_json_and_a_page_that_keeps_text_as_text(tmp_path, monkeypatch):
    monkeypatch.setenv("CLINIGATE_CACHE", str(tmp_path / "cache"))
    photos(tmp_path / "data", ["<b>x/a.png"])
    save(tmp_path / "data/y/a.png", texture(0))
    page = tmp_path / "page.html"
    run = CliRunner().invoke(app, ["check", str(tmp_path / "data"), "--json", "--report", page])
    answer = json.loads(run.stdout)
    assert (run.exit_code, answer["images"]) == (1, 2)
    assert answer["duplicates"] == [["<b>x/a.png", "y/a.png"]]
    assert set(answer["findings"][0]) == {"code", "severity", "message", "files"}
    assert "<b>" not in page.read_text()
    assert "data:image/jpeg" in page.read_text()


@pytest.mark.parametrize("name", ["mine", "data"])
def test_a_projects_dataset_is_held_to_its_contract(tmp_path, monkeypatch, name):
    monkeypatch.setenv("CLINIGATE_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    photos(tmp_path / "data", ["a.png", "b.png"])
    write(tmp_path / "data/b.png", "")
    write(tmp_path / "params.yaml", "datasets: {mine: {path: data}}")
    write(tmp_path / "data_contracts/mine.yaml", "exclude: [{files: b.png, reason: Lost}]")
    run = CliRunner().invoke(app, ["check", name])
    assert run.exit_code == 0
    assert "1 excluded: Lost" in run.stdout


def test_a_folder_beside_a_project_is_checked_from_inside_it(tmp_path, monkeypatch):
    photos(tmp_path / "photos", ["a.png"])
    write(tmp_path / "project/params.yaml", "datasets: {}")
    (tmp_path / "project/data_contracts").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    assert CliRunner().invoke(app, ["check", "../photos"]).exit_code == 0


@pytest.mark.slow
def test_the_faults_of_real_x_rays_and_smears_are_found(real_data):
    messages = {f.code: f.message for f in checked(real_data / "covid_cxr").findings}
    assert "patient 197" in messages["patient-in-two-clinics"]
    assert "patient 380" in messages["patient-conflict"]
    assert "'201' and '78'" in messages["duplicate-patient-conflict"]
    assert "'todo' in 84 of the rows" in messages["unlabelled"]
    assert "clinic alone predicts finding 'COVID-19'" in messages["label-given-away"]
    boxes = [f"BCCD/Annotations/BloodImage_00{n}.xml" for n in (338, 343)]
    assert found(checked(real_data / "bccd"), "error") == {"bad-box": boxes}


def test_ids_that_differ_by_a_slip_share_a_group_and_rounded_ones_are_errors(tmp_path):
    ids = [
        "P-001",
        "p1",
        "P_1 (2)",
        "'002",
        "2",
        "1-12",
        "11-2",
        "2.02401E+11",
        "Case (1)",
        "Case (2)",
    ]
    result = checked(cohort(tmp_path, "patient_id", *ids))
    assert list(result.manifest.table["group"].factorize()[0]) == [0, 0, 0, 1, 1, 2, 3, 4, 5, 6]
    assert found(result, "error") == {"rounded-id": ["7.png"]}
