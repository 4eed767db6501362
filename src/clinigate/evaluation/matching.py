"""Which predicted objects found a true one: COCO's greedy matching, with no cap on objects."""

import numpy as np
from hotcoco import mask as coco_mask

from clinigate.data_contracts.manifest import Objects
from clinigate.evaluation.policy import Matching

COCO_IOUS = np.linspace(0.5, 0.95, 10)
HIT, MISS, IGNORED = 1, 0, -1


def match(found: Objects, truth: Objects, rule: Matching) -> np.ndarray:
    """The outcome for each found object (columns): under `rule`, then at each of COCO's IoUs.

    From the highest score down, each takes the closest free true object of its class. One that
    takes none and lies in a crowd region is ignored.
    """
    overlaps, crowd = _overlaps(found, truth), _crowd(truth)
    limits = np.r_[rule.iou, COCO_IOUS]
    in_crowd = overlaps[:, crowd].max(axis=1, initial=0) >= limits[:, None]
    outcomes = np.where(in_crowd, IGNORED, MISS).astype(np.int8)
    hits = [list(takers.values()) for takers in _greedy(found, overlaps * ~crowd, limits)]
    if rule.by == "centre":
        hits[0] = list(pairs(found, truth, rule)[0])
    for outcome, rows in zip(outcomes, hits, strict=True):
        outcome[rows] = HIT
    return outcomes


def pairs(found: Objects, truth: Objects, rule: Matching) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the found objects that match under `rule`, and of their true ones."""
    if rule.by == "centre":
        closeness, least = _nearness(found, truth, rule.distance), 0.5
    else:
        closeness, least = _overlaps(found, truth, masks=rule.by == "iou"), rule.iou
    (takers,) = _greedy(found, closeness * ~_crowd(truth), np.array([least]))
    return np.array(list(takers.values()), int), np.array(list(takers), int)


def corner_and_size(boxes: np.ndarray) -> np.ndarray:
    """COCO's x, y, width and height."""
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], dtype=float)


def _crowd(truth: Objects) -> np.ndarray:
    return np.zeros(len(truth.labels), bool) if truth.crowd is None else truth.crowd


def _overlaps(found: Objects, truth: Objects, *, masks: bool = True) -> np.ndarray:
    same_class, crowd = found.labels[:, None] == truth.labels, _crowd(truth)
    if not same_class.any():
        return np.zeros(same_class.shape)
    if masks and found.masks and truth.masks:
        return same_class * coco_mask.iou(found.masks, truth.masks, crowd)
    ours, theirs = corner_and_size(found.boxes), corner_and_size(truth.boxes)
    return same_class * coco_mask.iou(ours, theirs, crowd)


def _nearness(found: Objects, truth: Objects, distance: float | None) -> np.ndarray:
    """1 for the same centre, falling to ½ at the greatest distance that matches."""
    ours, theirs = ((each.boxes[:, :2] + each.boxes[:, 2:]) / 2 for each in (found, truth))
    apart = np.hypot(*(ours[:, None, axis] - theirs[:, axis] for axis in (0, 1)))
    reach = distance or corner_and_size(truth.boxes)[:, 2:].max(axis=1).clip(1e-9) / 2
    return (found.labels[:, None] == truth.labels) * reach / (reach + apart)


def _greedy(found: Objects, closeness: np.ndarray, limits: np.ndarray) -> list[dict[int, int]]:
    """For each limit, which row takes each column, when the highest score chooses first."""
    rows, columns = np.nonzero(closeness >= limits.min())
    values = closeness[rows, columns]
    scores = np.zeros(len(rows)) if found.scores is None else found.scores[rows]
    order = np.lexsort((-columns, -values, rows, -scores))  # COCO gives a tie to the later column
    candidates, values = np.column_stack([rows, columns])[order], values[order]
    result = []
    for limit in limits:
        takers: dict[int, int] = {}
        last = -1
        for row, column in candidates[values >= limit].tolist():
            if row != last and column not in takers:
                takers[column] = last = row
        result.append(takers)
    return result
