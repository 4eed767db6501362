import numpy as np

from clinigate.models.detection.fusion import Found, fuse


def found(*objects):
    rows = np.array(objects, np.float32).reshape(-1, 6)
    return Found(rows[:, :4], rows[:, 4].astype(int), rows[:, 5], np.empty((len(rows), 0, 0)))


def test_an_object_is_averaged_by_score_and_a_miss_counts_as_zero():
    first = found([0, 0, 10, 10, 0, 0.9], [50, 50, 60, 60, 0, 0.6])
    second = found([2, 0, 12, 10, 0, 0.3], [50, 50, 60, 60, 1, 0.9])
    fused = fuse([found(), first, second])
    np.testing.assert_allclose(fused.boxes[0], [0.5, 0, 10.5, 10])
    np.testing.assert_allclose(fused.scores, [0.4, 0.2, 0.3], rtol=1e-6)
    assert fused.labels.tolist() == [0, 0, 1]


def test_overlapping_objects_stay_apart_when_the_members_agree():
    member = found([0, 0, 10, 10, 0, 0.9], [2, 0, 12, 10, 0, 0.8])
    fused = fuse([member] * 3)
    np.testing.assert_allclose(fused.boxes, member.boxes)
    np.testing.assert_allclose(fused.scores, member.scores, rtol=1e-6)


def test_masks_are_put_to_a_weighted_vote():
    box, label = np.array([[0, 0, 3, 1]], np.float32), np.array([0])
    first = Found(box, label, np.array([0.75]), np.array([[[1, 1, 0]]], np.uint8))
    second = Found(box, label, np.array([0.25]), np.array([[[0, 1, 1]]], np.uint8))
    assert fuse([first, second]).masks.tolist() == [[[0.75, 1, 0.25]]]
