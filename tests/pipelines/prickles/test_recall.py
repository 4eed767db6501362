import numpy as np

from clinigate.evaluation.policy import Matching
from clinigate.pipelines.prickles.recall import Scored, recall_table
from clinigate.pipelines.tongue.geometry import Partition, Tongue

# On a tongue that fills x 20–120 and y 20–220: root, centre, two at the tip, and margin.
CENTRES = np.array([(70, 30), (70, 120), (60, 200), (80, 210), (25, 120)], float)
TRUTH = np.hstack([CENTRES - 2, CENTRES + 2])


def scored(recalled, false=0, *, tongue=True):
    region = np.zeros((240, 140), bool)
    region[20:220, 20:120] = True
    boxes = np.zeros((len(recalled) + false, 4))
    found = Tongue.of(region) if tongue else None
    return Scored(boxes, np.arange(len(recalled)), TRUTH, np.array(recalled, int), found)


def test_recall_is_by_the_true_prickles_zone_on_photos_held_out_from_every_model():
    results = {
        "full": {"a": scored([0, 1, 2], false=1), "seen by the other": scored([4])},
        "raw": {"a": scored([], tongue=False)},
    }
    table = recall_table(results, Partition(), Matching(iou=0.3))
    assert table.frame.iloc[0].tolist() == ["full", 1, 0.5, 0, 0.6, 0.75]
    assert table.frame.iloc[1].fillna("undefined").tolist() == ["raw", 0, 0, 0, 0, "undefined"]
    assert "box IoU ≥ 0.3" in table.caption


def test_prickles_on_a_tongue_that_was_not_found_lower_the_total():
    results = {"full": {"a": scored(range(5)), "b": scored([], tongue=False)}}
    assert recall_table(results, Partition(), Matching()).frame["Recall"].item() == 0.5
