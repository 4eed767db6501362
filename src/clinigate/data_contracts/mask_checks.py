"""What a dataset's mask values mean, and which masks are unlike the others."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import pandas as pd

from clinigate.data_contracts.contract import Source
from clinigate.data_contracts.findings import Fault, some
from clinigate.data_contracts.manifest import Annotation
from clinigate.data_contracts.masks import COLOUR, WHITES, legend_of, parse_value, value_name
from clinigate.data_contracts.measures import outlying
from clinigate.data_contracts.scan import Facts
from clinigate.errors import InputError

# An image's cell of the manifest, the share of its pixels that is marked, and its object count.
Cells = dict[str, tuple[dict[str, Any], float, int]]


def mask_cells(
    name: str,
    source: Source,
    masks: Mapping[str, Facts],
    files: Mapping[str, str | None],
    turns: Mapping[str, int],
) -> tuple[Annotation, Cells, list[Fault]]:
    if source.format == "instances":
        legend, annotation = None, Annotation("instances", tuple((source.classes or [name])[:1]))
    else:
        legend = _legend(name, source, [mask["values"] for mask in masks.values()])
        classes = [*(source.classes or []), *filter(None, legend.values())]
        annotation = Annotation("mask", tuple(dict.fromkeys(classes)))
    cells: Cells = {}
    faults = []
    for image, mask in masks.items():
        cell = {"sha256": mask["sha256"], "turn": turns[image]}
        if legend is None:
            cells[image] = {"instances": files[image], **cell}, mask["area"], len(mask["values"])
        elif unknown := [value_name(value) for value in mask["values"] if value not in legend]:
            faults.append(Fault("unknown-class", f"value {some(unknown)}", image, files[image]))
        else:
            cell["legend"] = {value: legend[value] for value in mask["values"]}
            cells[image] = {"mask": files[image], **cell}, mask["area"], mask["regions"]
    if legend:
        odd = _odd_palettes({image: masks[image] for image in cells}, legend)
        faults += [Fault("palette-conflict", detail, image, files[image]) for image, detail in odd]
    if cells:
        measures = pd.DataFrame([masks[image] for image in cells], list(cells))
        faults += [
            Fault(code, detail, image, files[image] if image else None)
            for code, image, detail in _oddities(measures, one_region=legend is not None)
        ]
    return annotation, cells, faults


def _legend(name: str, source: Source, masks: list[list[int]]) -> dict[int, str | None]:
    """The class of each value that a mask may hold."""
    if source.map:
        try:
            return {parse_value(value): label for value, label in source.map.items()}
        except ValueError as error:
            raise InputError(
                f"{name}: a mask's `map` takes numbers or '#rrggbb' as keys."
            ) from error
    indices, classes = legend_of(masks), source.classes or []
    if len(classes) > 1:
        ranked = len(indices) == len(classes) == len(set(indices.values()))
        return dict(zip(indices if ranked else range(1, len(classes) + 1), classes, strict=False))
    counts = Counter(value for mask in masks for value in mask)
    usual = max(counts, key=counts.__getitem__, default=1)
    binary = sum(len(mask) < 2 and {*mask} <= {*WHITES, usual} for mask in masks)
    mostly_binary = (usual == 255 or usual > COLOUR) and binary >= 0.8 * len(masks)
    if classes or mostly_binary or set(indices.values()) <= {1}:
        one_class = indices if set(indices.values()) == {1} else [*WHITES, usual]
        return dict.fromkeys(one_class, classes[0] if classes else name)
    return {value: value_name(value) for value in list(indices)[:255]}


def _odd_palettes(
    masks: Mapping[str, Facts], legend: Mapping[int, str | None]
) -> Iterator[tuple[str, str]]:
    """An editor that sorts a palette anew changes the indices, and the mask looks the same."""
    shown = {
        image: [(c, legend[v]) for c, v in zip(mask["colours"], mask["values"], strict=False)]
        for image, mask in masks.items()
    }
    usual = dict(pair for pair, _ in Counter(chain(*shown.values())).most_common()[::-1])
    for image, pairs in shown.items():
        for colour, name in pairs:
            if name != usual[colour] and len(dict(pairs)) == len(pairs):
                yield image, f"#{colour} is {name} here, and mostly {usual[colour]}"


def _oddities(masks: pd.DataFrame, *, one_region: bool) -> Iterator[tuple[str, str | None, str]]:
    usual_edge = masks["edge"].quantile(0.5, interpolation="lower")
    binary = masks["values"].map(len) == 1
    inverted = binary & (masks["edge"] > max(0.6, usual_edge + 0.5))
    for image, area in masks.loc[inverted, "area"].items():
        usual = f"{masks.loc[~inverted, 'area'].median():.0%}"
        yield "inverted-mask", str(image), f"covers {area:.0%} of the image; {usual} is usual"
    if usual_edge > 0.9 and binary.all():
        yield "masks-fill-frame", None, ""
    for image in masks.index[masks["area"] == 0]:
        yield "empty-mask", image, ""
    masks = masks[~inverted & (masks["area"] > 0)]
    if one_region and (masks["regions"] == 1).mean() >= 0.7:
        for image, specks in masks["specks"].items():
            if specks:
                yield "mask-specks", str(image), "at " + ", ".join(str(tuple(xy)) for xy in specks)
        for image, times in outlying(masks["area"], factor=3).items():
            yield "mask-area", str(image), f"{times:.2g} times the usual"
