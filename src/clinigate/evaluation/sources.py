"""Anyone's predictions, read from whatever holds them and named as the truth names its cases."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from clinigate.data_contracts.findings import some
from clinigate.data_contracts.manifest import Annotation
from clinigate.data_contracts.names import MASK_ENDING, Finder, stem
from clinigate.errors import InputError
from clinigate.evaluation.answers import Answers
from clinigate.evaluation.coco import read_json, results_by_image
from clinigate.evaluation.files import INDEX, RESULTS, TABLE, is_written, read_predictions
from clinigate.evaluation.truth import category_names

Source = Path | pd.DataFrame


def own_predictions(source: Source) -> Answers | None:
    """What clinigate wrote, given the folder or one of its files."""
    if not isinstance(source, Path):
        return None
    folder = source.parent if source.name in (INDEX, TABLE, RESULTS) else source
    return read_predictions(folder) if is_written(folder) else None


def coco_answers(path: Path, truth: Path, annotation: Annotation) -> Answers:
    """A list of results, whose ids are the truth's; or a whole COCO file, with its own."""
    content = read_json(path)
    whole = isinstance(content, dict) and "images" in content and "categories" in content
    results = content.get("annotations") if isinstance(content, dict) else content
    if not isinstance(results, list):
        raise InputError(f"{path} is not a list of COCO results.")
    listing = path if whole else truth
    if listing.suffix.lower() != ".json":
        raise InputError(
            f"The ids in {path} mean nothing without a COCO file as the truth. Give one, or add "
            "`images` and `categories` to the predictions."
        )
    names = category_names(listing)
    classes = tuple(dict.fromkeys(names.values())) or annotation.classes
    labels = {number: classes.index(name) for number, name in names.items()}
    files = image_names(listing)
    place = {name: at for at, name in enumerate(dict.fromkeys(files.values()))}
    images = place | {number: place[name] for number, name in files.items()}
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
        found = finder.annotated(name) or bare.get(MASK_ENDING.sub("", stem(name)), [name])
        if len(found) > 1:
            raise InputError(f"{source}: {name} could be any of {some(found)}. Give its folder.")
        result[at] = found[0]
    return pd.Index(result, dtype="str")


def image_names(path: Path) -> dict[str, str]:
    """A COCO file's image names, by id."""
    try:
        images = read_json(path)["images"]
        return {str(image["id"]): image.get("file_name", str(image["id"])) for image in images}
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is not a COCO file: it needs images, each with an id.") from error
