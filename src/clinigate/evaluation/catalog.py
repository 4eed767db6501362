"""The metrics that reports show and rules can name. A new one needs a line here."""

from dataclasses import dataclass
from math import inf
from typing import Literal

Task = Literal["classification", "segmentation", "detection"]


@dataclass(frozen=True)
class Metric:
    title: str
    needs: str  # why it can be undefined
    better: Literal["higher", "lower", "neither"] = "higher"
    bounds: tuple[float, float] = (0, 1)


_CLASSES = "cases of at least two classes"
_POSITIVES = "a positive case or true object"
_CALLS = "a positive prediction"
_PROBABILITIES = "scores that are probabilities"
_MARKED = "an image whose true or predicted mask is not empty"
_COUNTS = "counts of true and predicted objects in two or more images"
_SIGNED, _AMOUNT, _ANY = (-1, 1), (0, inf), (-inf, inf)

METRICS = {
    "auroc": Metric("AUROC", _CLASSES),
    "ap": Metric("Average precision", _POSITIVES),
    "ap50": Metric("AP at IoU 0.5", _POSITIVES),
    "ap75": Metric("AP at IoU 0.75", _POSITIVES),
    "matched_ap": Metric("AP under the matching rule", _POSITIVES),
    "froc": Metric("FROC (mean recall, ⅛ to 8 FP per image)", _POSITIVES),
    "iou": Metric("IoU", _MARKED),
    "f1": Metric("F1", f"{_POSITIVES}, or {_CALLS}"),
    "accuracy": Metric("Accuracy", "an answered case"),
    "sensitivity": Metric("Sensitivity", _POSITIVES),
    "specificity": Metric("Specificity", "a negative case"),
    "recall": Metric("Recall", _POSITIVES),
    "precision": Metric("Precision", _CALLS),
    "ppv": Metric("Positive predictive value", _CALLS),
    "npv": Metric("Negative predictive value", "a negative prediction"),
    "kappa": Metric("Cohen's kappa", "two classes among truth and predictions", bounds=_SIGNED),
    "mcc": Metric("MCC", "two classes in the truth and in the predictions", bounds=_SIGNED),
    "brier": Metric("Brier score", _PROBABILITIES, "lower"),
    "ece": Metric("Calibration error (ECE)", _PROBABILITIES, "lower"),
    "net_benefit": Metric("Net benefit", f"two classes and {_PROBABILITIES}", bounds=(-inf, 1)),
    "pixel_auc": Metric("Pixel AUC", "probabilities, and both marked and unmarked pixels"),
    "image_iou": Metric("IoU, mean of images", _MARKED),
    "image_f1": Metric("F1, mean of images", _MARKED),
    "image_precision": Metric("Precision, mean of images", _MARKED),
    "image_recall": Metric("Recall, mean of images", _MARKED),
    "image_kappa": Metric("Kappa, mean of images", _MARKED, bounds=_SIGNED),
    "image_accuracy": Metric("Accuracy, mean of images", "an image"),
    "image_pixel_auc": Metric("Pixel AUC, mean of images", "probabilities, and a marked image"),
    "hd95": Metric("Boundary HD95, px", _MARKED, "lower", _AMOUNT),
    "empty_fp_rate": Metric("Empty images marked", "an image with an empty true mask", "lower"),
    "fp_per_image": Metric("False positives per image", "an image", "lower", _AMOUNT),
    "count_spearman": Metric("Count: Spearman", f"{_COUNTS} that vary", bounds=_SIGNED),
    "count_mae": Metric("Count: mean absolute error", _COUNTS, "lower", _AMOUNT),
    "count_bias": Metric("Count: bias", _COUNTS, "neither", _ANY),
    "count_loa_low": Metric("Count: lower limit of agreement", _COUNTS, "higher", _ANY),
    "count_loa_high": Metric("Count: upper limit of agreement", _COUNTS, "lower", _ANY),
    "no_answer_rate": Metric("No-answer rate", "a case", "lower"),
}

# Each task's main metrics, the headline first.
KEY_METRICS: dict[Task, tuple[str, ...]] = {
    "classification": ("auroc", "sensitivity", "specificity", "f1", "brier"),
    "segmentation": ("iou", "f1", "recall", "precision", "hd95"),
    "detection": ("f1", "recall", "precision", "ap50", "ap"),
}


def class_key(metric: str, class_name: str | None) -> str:
    """The key of a metric for one class, such as `ap/tonsil`."""
    return metric if class_name is None else f"{metric}/{class_name}"


def metric_of(key: str) -> Metric:
    return METRICS[key.partition("/")[0]]
