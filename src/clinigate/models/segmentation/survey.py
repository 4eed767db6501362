"""Fit a recipe to the training masks: classes, the scale of the objects, and a safe clean-up."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice

import numpy as np

from clinigate.errors import InputError
from clinigate.models.backend import Config, TrainingData
from clinigate.models.segmentation.clean_up import largest
from clinigate.models.segmentation.network import feature_channels
from clinigate.models.segmentation.options import Options, options_of
from clinigate.models.segmentation.targets import HEAVY, depth, each_object

_MOST_MASKS, _MOST_PIXELS = 400, 300_000_000
_REGIONS = 24
_SOLID = 0.98  # IoU with its cleaned self, above which a mask is one object and stray specks
_LEAST_VISIBLE = 6  # pixels across, for an object in a view of the whole photo
_OUTLINE_SIZE, _DETAIL_SIZE = 192, 256  # one solid object, seen close up, needs fewer pixels


@dataclass(frozen=True)
class _Mask:
    side: float  # the square root of the photo's area
    object_width: float  # of the object that the median foreground pixel belongs to
    solid: bool
    offsets: dict[int, float]  # of each class from the photo's middle, as a share of its width


def configure(recipe: Config, data: TrainingData) -> Config:
    config = deepcopy(recipe)
    preprocessor = config["model"].setdefault("data_preprocessor", {"type": "SegDataPreProcessor"})
    preprocessor.pop("test_cfg", None)  # prediction brings its own padding
    if not preprocessor.get("size") and not preprocessor.get("size_divisor"):
        preprocessor["size_divisor"] = 1
    config.setdefault("size", preprocessor.get("size") or Options().size)
    masks = _survey(data)
    suitable = _clean_up_for(masks, data)
    if config["size"] == "auto":
        config["size"] = _OUTLINE_SIZE if suitable == "largest" else _DETAIL_SIZE
    options = options_of(config)

    if options.clean_up == "auto":
        config["clean_up"] = suitable
    if options.mirror == "auto":
        _choose_mirroring(config, sided=_has_sides(list(masks.values())))
    if options.slide:
        in_view = np.median([m.object_width / m.side for m in masks.values()]) * min(options.size)
        small = in_view < _LEAST_VISIBLE and config.get("clean_up") != "largest"
        tiled = options.slide.mode == "slide" or small
        config["model"]["test_cfg"]["mode"] = "slide" if tiled else "whole"
        if tiled:
            config |= _scale_for(masks, data, options)
    _fit_heads(config, len(data.classes))
    return config


def _survey(data: TrainingData) -> dict[str, _Mask]:
    """Measurements of the masks that are not empty, for a sample of the rows."""
    table, pixels = data.manifest.table, 0
    masks: dict[str, _Mask] = {}
    for image_id in table.sort_values("sha256").index:
        if len(masks) >= _MOST_MASKS or pixels > _MOST_PIXELS:
            break
        labels = data.manifest.mask(image_id, data.target)
        if labels.any():
            masks[image_id] = _measure(labels, data.manifest.instances(image_id, data.target))
            pixels += labels.size
    if not masks:
        raise InputError(f"Every training mask of {data.target!r} is empty: nothing to learn.")
    return masks


def _measure(labels: np.ndarray, numbers: np.ndarray) -> _Mask:
    areas, widths, columns = [], [], []
    for window, mask in each_object(numbers):
        areas.append(np.count_nonzero(mask))
        widths.append(2 * depth(np.pad(mask, 1)).max())
        columns.append((labels[window][mask][0], (window[1].start + window[1].stop) / 2))
    classes, middles = np.array(columns).T
    cleaned = np.count_nonzero(largest(labels > 0))
    return _Mask(
        side=labels.size**0.5,
        object_width=float(np.quantile(widths, 0.5, weights=areas, method="inverted_cdf")),
        solid=bool(max(areas) >= _SOLID * max(sum(areas), cleaned)),
        offsets={c: middles[classes == c].mean() / labels.shape[1] - 0.5 for c in set(classes)},
    )


def _clean_up_for(masks: dict[str, _Mask], data: TrainingData) -> str:
    if len(data.classes) == 1 and all(mask.solid for mask in masks.values()):
        return "largest"
    return "split" if data.manifest.annotations[data.target].kind == "instances" else "none"


def _has_sides(masks: Sequence[_Mask]) -> bool:
    """Whether a class keeps to one side, as a left lung does: mirroring would mislabel it."""
    for label in {label for mask in masks for label in mask.offsets}:
        offsets = [mask.offsets[label] for mask in masks if label in mask.offsets]
        low, high = np.quantile(offsets, [0.1, 0.9])
        if low > 0.05 or high < -0.05:
            return True
    return False


def _choose_mirroring(config: Config, *, sided: bool) -> None:
    config["mirror"] = not sided
    for step in config["train_dataloader"]["dataset"]["pipeline"]:
        if sided and step["type"] == "RandomView":
            step["mirrors"] = []


def _scale_for(masks: dict[str, _Mask], data: TrainingData, options: Options) -> Config:
    scale = options.scale.model_dump()
    if options.scale.object_size:
        widths = [mask.object_width for mask in masks.values()]
        scale["factor"] = options.scale.object_size / float(np.median(widths))
    if options.scale.object_size and options.scale.follow_region:
        photos = (case.photos[0] for case in data.cases() if case.id in masks)
        sizes = [
            np.count_nonzero(photo.region) ** 0.5 / masks[photo.id].object_width
            for photo in islice(photos, _REGIONS)
            if photo.region is not None
        ]
        scale["region_size"] = options.scale.object_size * np.median(sizes) if sizes else None
    return {"scale": scale}


def _fit_heads(config: Config, classes: int) -> None:
    model, options = config["model"], options_of(config)
    labels = classes * (2 if options.clean_up == "split" else 1) + 1
    if labels > HEAVY:
        raise InputError(f"{classes} classes are more than a label map can hold.")
    for head in _listed(model.get("decode_head")) + _listed(model.get("auxiliary_head")):
        head["num_classes"] = labels
        if head.get("out_channels") == 1 and labels > 2:
            raise InputError(f"The recipe's head has one output, and the data needs {labels}.")
        if "in_channels" not in head:
            head["in_channels"] = feature_channels(model["backbone"])
        losses = {loss["type"] for loss in _listed(head.get("loss_decode"))}
        if options.heavy_background and losses != {"WeightedIoULoss"}:
            raise InputError("`heavy_background` needs WeightedIoULoss as each head's only loss.")


def _listed(value: Config | list[Config] | None) -> list[Config]:
    return [value] if isinstance(value, dict) else value or []
