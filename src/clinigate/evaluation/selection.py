"""Choosing checkpoints and thresholds on validation data. No intervals, so it is quick."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from clinigate.data_contracts.manifest import Manifest, Objects
from clinigate.evaluation.answers import MaskAnswer
from clinigate.evaluation.catalog import Task
from clinigate.evaluation.detection import NOTHING, Detection
from clinigate.evaluation.pixels import LEVELS, from_levels, to_levels
from clinigate.evaluation.policy import Matching
from clinigate.evaluation.predictions import Prediction
from clinigate.evaluation.ranking import Ranking, counts_above
from clinigate.evaluation.scoring import DEFAULT_THRESHOLD, label_indices, mask_pair, uses_masks
from clinigate.evaluation.segmentation import MaskPair, Segmentation
from clinigate.settings import parse

MatchingSetting = Matching | Mapping[str, Any] | None


def validation_score(
    predictions: Iterable[Prediction],
    manifest: Manifest,
    target: str,
    *,
    task: Task,
    matching: MatchingSetting = None,
) -> float:
    """Higher is better: AUROC, the IoU at the best threshold, or average precision.

    The first and last soon reach 1 on a small set, so the Brier score and COCO's AP break ties.
    """
    if task == "classification":
        labels, scores = _scores(predictions, manifest, target)
        if not len(labels):
            return 0.0
        rows, true = np.arange(len(labels)), np.eye(scores.shape[1], dtype=bool)[labels]
        aurocs = [
            Ranking(scores[:, c], true[:, c], rows, len(rows)).auroc(np.ones((len(rows), 1)))
            for c in np.flatnonzero(true.any(axis=0) & ~true.all(axis=0))
        ]
        return float((np.mean(aurocs) if aurocs else 0.5) - 0.001 * np.square(scores - true).mean())
    if task == "segmentation":
        masks = _masks(predictions, manifest, target)
        if sweep := _pixel_sweep(masks):
            _, hits, misses = sweep
            return float((hits / (hits[-1] + misses)).max())
        hits, true, called = masks.counts.map(lambda counts: counts.sum(axis=0)[1:])
        return float(np.mean(hits / np.maximum(true + called - hits, 1)))
    found = _objects(predictions, manifest, target, matching)
    rows, labels = np.arange(len(found.truths)), np.flatnonzero(found.truths.any(axis=0))
    each = [found.coco_aps(rows, int(label)) for label in labels]
    return float(np.mean([0.9 * aps[0] + 0.1 * np.mean(aps[1:]) for aps in each] or [0]))


def choose_threshold(
    predictions: Iterable[Prediction],
    manifest: Manifest,
    target: str,
    *,
    task: Task,
    matching: MatchingSetting = None,
) -> float:
    """The best by Youden's index, or for masks and objects by F1; 0.5 where none applies."""
    if task == "classification":
        labels, scores = _scores(predictions, manifest, target)
        if scores.shape[1] != 2 or len(set(labels)) < 2:
            return DEFAULT_THRESHOLD
        cuts, hits, misses = counts_above(scores[:, 1], labels == 1)
        return _best(cuts, hits / hits[-1] - misses / misses[-1])
    if task == "segmentation":
        sweep = _pixel_sweep(_masks(predictions, manifest, target))
        if not sweep:
            return DEFAULT_THRESHOLD
        cuts, hits, misses = sweep
        truths = hits[-1]
    else:
        found = _objects(predictions, manifest, target, matching)
        cuts, hits, misses = found.sweep(np.arange(len(found.truths)))
        truths = found.truths.sum()
    return _best(cuts, 2 * hits / (truths + hits + misses))


def _best(cuts: np.ndarray, merits: np.ndarray) -> float:
    """Halfway to the next score down, so that no validation case sits on the threshold."""
    if not (merits > 0).any():
        return DEFAULT_THRESHOLD
    best = np.flatnonzero(merits >= merits.max() - 1e-12)
    at = best[len(best) // 2]
    return float(np.append(cuts, 0)[at : at + 2].mean())


def _scores(
    predictions: Iterable[Prediction], manifest: Manifest, target: str
) -> tuple[np.ndarray, np.ndarray]:
    answered = {each.id: each.scores for each in predictions if not each.no_answer}
    classes = manifest.classes(target)
    labels = label_indices(manifest.table.loc[list(answered), target], classes)
    return labels, np.array(list(answered.values()), float).reshape(-1, len(classes))


def _masks(predictions: Iterable[Prediction], manifest: Manifest, target: str) -> Segmentation:
    classes = manifest.classes(target)

    def pair(each: Prediction) -> MaskPair:
        swept = len(classes) == 1 and each.probabilities is not None
        levels = to_levels(each.probabilities) if swept else None  # type: ignore[arg-type]
        answer = None if each.mask is None else MaskAnswer(each.mask, levels)
        return mask_pair(answer, manifest, each.id, target, len(classes))

    return Segmentation.of(map(pair, predictions), classes, boundaries=False)


def _pixel_sweep(masks: Segmentation) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    if len(masks.histograms) != 1 or masks.empty.all():
        return None
    counts = masks.histograms[0].pooled(np.arange(len(masks.matrices)))
    levels = np.arange(LEVELS)[counts.any(axis=0)][::-1]
    hits, misses = np.cumsum(counts[:, levels], axis=1)
    return from_levels(levels), hits, misses


def _objects(
    predictions: Iterable[Prediction], manifest: Manifest, target: str, matching: MatchingSetting
) -> Detection:
    rule = parse(Matching, matching or {}, source="The recipe's `matching`")

    def pairs() -> Iterator[tuple[Objects, Objects]]:
        for each in predictions:
            found = each.objects or NOTHING
            masks = uses_masks(bool(found.masks), manifest, target, rule)
            yield found, manifest.objects(each.id, target, masks=masks, crowds=True)

    return Detection.of(pairs(), manifest.classes(target), DEFAULT_THRESHOLD, rule)
