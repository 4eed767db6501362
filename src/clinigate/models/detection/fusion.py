"""Merge what the networks of an ensemble found, by weighted box fusion (Solovyev et al. 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torchvision.ops import box_iou

_SAME_OBJECT_IOU = 0.4


@dataclass(frozen=True)
class Found:
    """Objects in a view's pixels."""

    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    masks: np.ndarray  # (n, height, width), or (n, 0, 0) from a network that gives boxes alone


def fuse(members: Sequence[Found]) -> Found:
    """Average each object over the members, weighted by score. One that missed it scores it 0."""
    total = members[0]
    for member in members[1:]:
        total = _add(total, member)
    return Found(total.boxes, total.labels, total.scores / len(members), total.masks)


def _add(total: Found, member: Found) -> Found:
    overlap = box_iou(torch.from_numpy(total.boxes), torch.from_numpy(member.boxes)).numpy()
    same = (overlap >= _SAME_OBJECT_IOU) & (total.labels[:, None] == member.labels)
    # Weighted by score, so that a faint duplicate does not take a confident object's partner.
    gains = np.where(same, overlap * np.outer(total.scores, member.scores), 0)
    old, new = linear_sum_assignment(gains, maximize=True)
    old, new = old[same[old, new]], new[same[old, new]]
    share = member.scores[new] / (total.scores[old] + member.scores[new])

    def extended(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        return np.concatenate([ours, np.delete(theirs, new, axis=0)])

    boxes, scores = extended(total.boxes, member.boxes), extended(total.scores, member.scores)
    masks = extended(total.masks, member.masks).astype(np.float32, copy=False)
    boxes[old] += share[:, None] * (member.boxes[new] - boxes[old])
    masks[old] += share[:, None, None] * (member.masks[new] - masks[old])
    scores[old] += member.scores[new]
    return Found(boxes, extended(total.labels, member.labels), scores, masks)
