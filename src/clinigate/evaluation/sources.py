"""Anyone's predictions, read from whatever holds them and named as the truth names its cases."""

import posixpath
import re
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from clinigate.data_contracts.findings import some
from clinigate.data_contracts.names import MASK_ENDING, Finder, stem
from clinigate.errors import InputError
from clinigate.evaluation.answers import Answers
from clinigate.evaluation.coco import Listing, listing_of, read_json, results_by_image
from clinigate.evaluation.files import INDEX, RESULTS, TABLE, is_written, read_predictions

Source: TypeAlias = Path | pd.DataFrame
_PREDICTED = re.compile(r"[_\-. ](pred|predicted|prediction|prob|probabilities)s?$")


def own_predictions(source: Source) -> Answers | None:
    """What clinigate wrote, given the folder or one of its files."""
    if not isinstance(source, Path):
        return None
    folder = source.parent if source.name in (INDEX, TABLE, RESULTS) else source
    return read_predictions(folder) if is_written(folder) else None


def coco_answers(path: Path, listing: Listing | None) -> Answers:
    """A list of results, whose ids are in the truth's `listing`; or a COCO file with its own."""
    results = content = read_json(path)
    if isinstance(content, dict):
        results = content.get("annotations")
        listing = listing_of(content, path) if "categories" in content else listing
    if not isinstance(results, list):
        raise InputError(f"{path} is not a list of COCO results.")
    if not listing:
        raise InputError(
            f"The ids in {path} mean nothing without a COCO file as the truth. Give one, or add "
            "`images` and `categories` to the predictions."
        )
    classes = tuple(dict.fromkeys(listing.classes.values()))
    labels = {number: classes.index(name) for number, name in listing.classes.items()}
    place = {name: at for at, name in enumerate(dict.fromkeys(listing.images.values()))}
    images = place | {number: place[name] for number, name in listing.images.items()}
    objects = results_by_image(results, images, labels, len(place), path)
    return Answers(str(path), "detection", classes, pd.Index(list(place)), objects=objects)


def renamed(answers: Answers, ids: pd.Index) -> Answers:
    """The answers under the truth's ids, where a path or suffix is all that differs."""
    names = linked(answers.ids, ids, answers.source)
    if names is answers.ids:
        return answers
    new = dict(zip(answers.ids, names, strict=True))
    no_answers = {new[name]: why for name, why in answers.no_answers.items()}
    return replace(answers, ids=names, no_answers=no_answers)


def linked(names: pd.Index, ids: pd.Index, source: object) -> pd.Index:
    """For each name, the id that it stands for; itself if there is none."""
    loose = ~names.isin(ids)
    if not loose.any():
        return names
    free = ids[~ids.isin(names)]
    finder = Finder(free)
    # `a_mask.png` is for `a.jpg`, whichever side has the ending.
    bare = {
        MASK_ENDING.sub("", stem(name)): [name] for name in free if MASK_ENDING.search(stem(name))
    }
    result = names.to_numpy(object, copy=True)
    for at in np.flatnonzero(loose):
        name = result[at]
        plain = _PREDICTED.sub("", stem(name))  # also `a.jpg`, of `a.jpg.png`
        found = (
            finder.annotated(name)
            or finder.annotated(posixpath.join(posixpath.dirname(name), plain))
            or bare.get(MASK_ENDING.sub("", stem(plain)), [name])
        )
        if len(found) > 1:
            raise InputError(f"{source}: {name} could be any of {some(found)}. Give its folder.")
        result[at] = found[0]
    return pd.Index(result, dtype=object)
