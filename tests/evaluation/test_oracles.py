"""Published answers: pROC, Obuchowski (1997) and the COCO API."""

import json

import pandas as pd
import pytest

from clinigate import evaluate


def scored(table, column):
    return table.assign(id=range(len(table)), score=table[column])


@pytest.mark.parametrize("pair", ["wfns-s100b", "wfns-ndka", "ndka-s100b"])
def test_auroc_and_paired_test_are_those_of_proc(real_data, pair):
    folder = real_data / "oracles" / "proc_asah"
    expected = json.loads((folder / "expected.json").read_text())
    table = pd.read_csv(folder / "aSAH.csv").rename(columns={"outcome": "label"})
    first, second = pair.split("-")

    result = evaluate(scored(table, first), baseline=scored(table, second), positive="Poor")

    auroc, gap = result.metrics["auroc"], result.overall.comparisons[0].differences["auroc"]
    assert auroc.value == pytest.approx(expected["auc"][first], abs=1e-12)
    assert auroc.se == pytest.approx(expected["delong_var"][first] ** 0.5, abs=1e-12)
    assert gap.p == pytest.approx(expected["paired_test"][pair]["p"], abs=1e-12)
    assert [gap.low, gap.high] == pytest.approx(expected["paired_test"][pair]["ci95"], abs=0.015)


def test_clustered_auroc_is_obuchowskis(real_data):
    folder = real_data / "oracles" / "obuchowski1997"
    expected = json.loads((folder / "expected.json").read_text())
    table = pd.read_csv(folder / "mra.csv").rename(columns={"disease": "label"})

    result = evaluate(scored(table, "reader2"), baseline=scored(table, "reader1")).to_dict()

    readers = {"reader2": result["metrics"], "reader1": result["baselines"][0]["metrics"]}
    for reader, metrics in readers.items():
        assert round(metrics["auroc"]["value"], 4) == expected[reader]["auc"]
        assert round(metrics["auroc"]["se"], 4) == expected[reader]["se"]
    gap, published = result["comparison"]["auroc"], expected["reader2_minus_reader1"]
    rounded = [round(gap[key], 4) for key in ("value", "se", "p")]
    assert rounded == [published[key] for key in ("diff", "se", "p")]


@pytest.mark.parametrize(
    ("kind", "published"), [("bbox", [0.505, 0.697, 0.573]), ("segm", [0.320, 0.562, 0.299])]
)
def test_average_precision_is_cocos(real_data, kind, published):
    folder = real_data / "oracles" / "cocoapi"
    metrics = evaluate(
        folder / f"instances_val2014_fake{kind}100_results.json",
        truth=folder / "instances_val2014_100.json",
    ).metrics
    assert [round(metrics[name].value, 3) for name in ("ap", "ap50", "ap75")] == published
