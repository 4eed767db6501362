from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clinigate.data_contracts.cohort import groups
from clinigate.data_contracts.manifest import Manifest
from clinigate.data_contracts.split_settings import SplitSettings
from clinigate.data_contracts.splits import LINKED_TO_TRAINING, split
from clinigate.errors import InputError
from clinigate.storage import value_digest


def manifest(images, copies=(), **columns):
    """`images` maps each image's number to those of its patient and clinic."""
    rows = {f"{n}.jpg": (f"h{n}", f"p{p}", f"c{c}") for n, (p, c) in images.items()}
    table = pd.DataFrame(list(rows.values()), list(rows), ["sha256", "patient_id", "clinic"])
    table["look"] = table["sha256"].map(value_digest)
    pairs = [[f"{a}.jpg", f"{b}.jpg"] for a, b in copies if a in images and b in images]
    return Manifest(Path(), table.assign(group=groups(table, pairs), excluded=None, **columns))


def people(count, clinics=6):
    return {n: (n, n % clinics) for n in range(count)}


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "ledger.csv"


numbers = st.integers(0, 59)
changes = st.fixed_dictionaries(
    {
        "added": st.dictionaries(numbers, st.tuples(st.integers(0, 40), st.integers(0, 8))),
        "removed": st.sets(numbers, max_size=6),
        "copies": st.lists(st.tuples(numbers, numbers), max_size=4),
        "test": st.sampled_from([0.2, 0.4]),
        "seed": st.integers(0, 2),
        "folds": st.sampled_from([2, 3, "clinic"]),
    }
)


@settings(max_examples=15)
@pytest.mark.parametrize("by", ["patient", "clinic"])
@given(st.lists(changes, min_size=2, max_size=3))
def test_nobody_is_ever_on_both_sides_however_the_data_and_settings_change(by, history):
    steady = {n: (n, n % 6) for n in range(100, 118)}
    images, copies, seen = people(30), [], []
    with TemporaryDirectory() as folder:
        for change in history:
            images = {
                n: v for n, v in (images | change["added"]).items() if n not in change["removed"]
            }
            copies += change["copies"]
            how = SplitSettings(by=by, **{key: change[key] for key in ("test", "seed", "folds")})
            try:
                table = split(manifest(images | steady, copies), how, Path(folder, "l.csv")).table
            except InputError as error:
                assert "for good" in str(error)
                continue
            assert (table["subset"].isna() == table["excluded"].notna()).all()
            trained = {image for rows in seen for image in rows.index[rows["subset"] != "test"]}
            seen.append(used := table.dropna(subset="subset"))
            training = used[used["subset"] != "test"]
            assert used.groupby("group")["subset"].nunique().max() == 1
            assert (training.groupby("group")["fold"].nunique() == 1).all()
            tested = used.loc[used["subset"] == "test", "group"]
            assert not tested.isin(table.loc[table.index.isin(trained), "group"]).any()
            if by == "clinic":
                assert (training.groupby("clinic")["fold"].nunique() == 1).all()
    ever = pd.concat(seen)
    for column in ["sha256", "patient_id", *(["clinic"] if by == "clinic" else [])]:
        assert (ever["subset"] == "test").groupby(ever[column].to_numpy()).nunique().max() == 1


@settings(max_examples=5)
@pytest.mark.parametrize("by", ["patient", "clinic"])
@given(first=st.integers(12, 60), more=st.integers(0, 60))
def test_everyone_stays_put_as_new_people_and_clinics_arrive(by, first, more):
    how = SplitSettings(by=by)
    with TemporaryDirectory() as folder:
        ledger = Path(folder, "l.csv")
        before = split(manifest(people(first)), how, ledger).table
        grown = manifest(people(first + more, 9) | people(first))
        after = split(grown, how, ledger).table
        pd.testing.assert_frame_equal(after.loc[before.index], before)
        written = ledger.read_bytes()
        pd.testing.assert_frame_equal(split(grown, how, ledger).table, after)
        assert ledger.read_bytes() == written


def test_the_first_split_is_stratified(ledger):
    data = manifest(people(200), label=["rare"] * 20 + ["usual"] * 180)
    table = split(data, SplitSettings(stratify="label"), ledger).table
    counts = pd.crosstab(table["label"], table["subset"])
    assert counts.to_dict("list") == {"test": [5, 45], "train": [12, 108], "validation": [3, 27]}
    assert table.loc[table["label"] == "rare", "fold"].value_counts().tolist() == [3] * 5


def test_a_test_case_linked_to_training_is_excluded_for_good(ledger):
    subsets = split(manifest(people(20)), SplitSettings(), ledger).table["subset"]
    test, train = (subsets.tolist().index(name) for name in ("test", "train"))
    for copies in ([(test, train)], []):
        linked = split(manifest(people(20), copies), SplitSettings(), ledger)
        assert linked.table["excluded"].dropna().to_dict() == {f"{test}.jpg": LINKED_TO_TRAINING}
        assert linked.table["subset"].iloc[train] == "train"
        assert LINKED_TO_TRAINING in linked.notes[0]


def test_ids_that_were_dealt_out_again_are_refused_and_spoil_nothing(ledger):
    before = split(manifest(people(60)), SplitSettings(), ledger).table
    shifted = {n: (n + 1, n % 6) for n in range(60)}
    with pytest.raises(InputError, match="would be excluded for good"):
        split(manifest(shifted), SplitSettings(), ledger)
    assert split(manifest(people(60)), SplitSettings(), ledger).table.equals(before)


def test_data_that_loses_its_patient_ids_is_refused(ledger):
    split(manifest(people(20)), SplitSettings(), ledger)
    with pytest.raises(InputError, match="lost its patient ids"):
        split(manifest(people(21), patient_id=None), SplitSettings(), ledger)


@pytest.mark.parametrize("seed", range(4))
def test_a_renamed_test_clinic_stays_held_out_as_another_arrives(ledger, seed):
    how = SplitSettings(by="clinic", seed=seed)
    before = split(manifest(people(40, 4)), how, ledger).table
    held = before["subset"] == "test"
    renamed = {n: (n, "renamed" if held.iloc[n] else n % 4) for n in range(40)}
    after = split(manifest(renamed | {n: (n, "new") for n in range(40, 52)}), how, ledger).table
    assert after["subset"][:40].equals(before["subset"])


@pytest.mark.parametrize(
    ("options", "sizes"),
    [({"leave_out": 2}, [2] * 6), ({"folds": "clinic"}, [3] * 4), ({"folds": 3}, [4] * 3)],
)
def test_folds_cover_everyone_when_there_is_no_test_set(ledger, options, sizes):
    table = split(manifest(people(12, 4)), SplitSettings(test=0, **options), ledger).table
    assert table["fold"].value_counts().tolist() == sizes


def test_a_given_split_is_kept_and_cannot_be_changed_later(ledger):
    sides = ["test"] * 3 + ["train"] * 9
    table = split(manifest(people(12), split=sides), SplitSettings(), ledger).table
    assert table["subset"].replace("validation", "train").tolist() == sides
    with pytest.raises(InputError, match=r"moves \d+\.jpg between training and test"):
        split(manifest(people(12), split=sides[::-1]), SplitSettings(), ledger)
    with pytest.raises(InputError, match="in both training and test"):
        split(manifest(people(12), split=sides), SplitSettings(by="clinic"), ledger.with_name("b"))


def test_a_ledger_is_never_silently_replaced(ledger):
    data = manifest(people(20))
    split(data, SplitSettings(), ledger)
    assert "first made with test: 0.25" in split(data, SplitSettings(test=0.5), ledger).notes[0]
    with pytest.raises(InputError, match="holds a split by patient"):
        split(data, SplitSettings(by="clinic"), ledger)
    ledger.write_text(ledger.read_text()[:300])
    with pytest.raises(InputError, match="damaged"):
        split(data, SplitSettings(), ledger)


def test_a_ledger_with_an_edited_header_is_damaged(ledger):
    split(manifest(people(20)), SplitSettings(), ledger)
    ledger.write_text(ledger.read_text().replace("fold", "other", 1))
    with pytest.raises(InputError, match="damaged"):
        split(manifest(people(20)), SplitSettings(), ledger)


def test_too_few_clinics_are_refused_and_leave_no_ledger(ledger):
    with pytest.raises(InputError, match="leaves no"):
        split(manifest(people(20, 1)), SplitSettings(by="clinic"), ledger)
    assert not ledger.exists()
