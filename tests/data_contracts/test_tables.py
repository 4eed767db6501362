import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clinigate.data_contracts import values
from clinigate.data_contracts.tables import read_table, write_table
from clinigate.errors import InputError
from tests.data_contracts.samples import write

CLEAN = {"patient_id": ["007", "7"], "clinic": ["NA", "北京"], "dose": [1.5, 20.0]}


def text(*cells):
    return pd.Series(cells, range(2, len(cells) + 2), "str", "x")


def typed(path):
    table = read_table(path)
    return table.assign(dose=values.numbers(table["dose"], source=path)).to_dict("list")


@pytest.mark.parametrize(
    "content",
    [
        "patient_id,clinic,dose\n007,NA,1.5\n7,北京,20",
        "\ufeffPatient ID;Clinic;Dose\r\n007;NA;1,5\r\n;;\r\n7;北京;20\r\n\r\n",
        "Study of tongues,,\nExported,2021\n\nPatientID, clinic, dose\n007, NA ,1.5\n7,北京,20\n",
        "sep=;\npatient-id;clinic;dose;\n007;NA;1.5;\n7;北京;20;\n",
        '\tpatient_id\tclinic\tdose\n0\t"007"\tNA\t1.5\n1\t7\t北京\t2e1\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert typed(write(tmp_path / "t.csv", content)) == CLEAN


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    from openpyxl import Workbook

    book = Workbook()
    for row in (["Title"], [], ["Patient ID", "Clinic", "Dose"], [7, "NA", 1.5], [7, "北京", 20]):
        book.active.append(row)
    book.active["A4"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert typed(tmp_path / "t.xlsx") == CLEAN

    book.copy_worksheet(book.active).title = "Old"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r"the same table in the sheets.*'Old'"):
        read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,clinic\n1,Zürich".encode("cp1252"), "line 2: the file's encoding is not UTF-8"),
        ("id,clinic\n1,a".encode("utf-16"), "not UTF-8"),
        (b"", "is empty"),
        (b"id,Label,label\n1,a,b", "two columns called 'label'"),
        (b"id,clinic\n1,a\n2,Paris, France\n3,b", "row 3: there are more cells than headers"),
        (b'id,clinic\n1,"a\n2,b\n', "quote"),
    ],
)
def test_a_table_that_cannot_be_trusted_names_the_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "t.csv")


@given(st.lists(st.text("=+-@'\",;a北", min_size=1), min_size=1))
def test_written_text_is_no_formula_and_reads_back(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_table(pd.DataFrame({"id": "x", "clinic": cells}), path)
    assert not pd.read_csv(path)["clinic"].str.match("[=+@-]").any()
    assert read_table(path)["clinic"].tolist() == cells


def test_one_day_above_twelve_settles_the_order_of_all_dates():
    parsed = values.dates(text("03/04/2021", "25/04/2021", "2021-04-03T09:00+09:00"), source="t")
    assert parsed.dt.strftime("%m-%d %H").tolist() == ["04-03 00", "04-25 00", "04-03 00"]


@pytest.mark.parametrize(
    ("read", "cells", "cause"),
    [
        (values.dates, ["03/04/2021"], "day/month or month/day"),
        (values.dates, ["25/04/2021", "04/25/2021"], "day/month or month/day"),
        (values.dates, ["03/04/21"], "not a date"),
        (values.numbers, ["1,234"], "thousands"),
        (values.numbers, ["1", ">89"], "row 3, column x: '>89' is not a number"),
    ],
)
def test_an_ambiguous_cell_is_never_guessed(read, cells, cause):
    with pytest.raises(InputError, match=cause):
        read(text(*cells), source="t")


def test_spellings_never_become_two_and_todo_is_no_class():
    labels = values.labels(text("Strep", "strep", "strep", "todo", "1", "1.0"))
    assert labels.fillna("").tolist() == ["strep", "strep", "strep", "", "1", "1"]
    assert values.one_spelling(text("St. Mary's", "st. mary’s", "St. Mary's.")).nunique() == 1
    assert values.one_spelling(text("M", "male", "Female").rename("sex")).tolist() == list("MMF")


@pytest.mark.parametrize("pair", [("0", "1"), ("normal", "abnormal"), ("no covid", "covid")])
def test_the_class_that_means_disease_comes_second(pair):
    assert values.order_classes(pair[::-1]) == pair
    assert values.order_classes(pair, positive=pair[0].upper()) == pair[::-1]
