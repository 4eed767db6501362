"""Where pre-labelling gets each photo's tongue: a folder of masks, or a segmenter."""

from pathlib import Path

import numpy as np

from clinigate.data_contracts.images import find_images
from clinigate.data_contracts.masks import read_mask
from clinigate.data_contracts.names import Finder
from clinigate.errors import InputError
from clinigate.models.backend import Case, Photo
from clinigate.pipelines.prickles.prelabel import FindTongue
from clinigate.pipelines.project import Project
from clinigate.pipelines.tongue.measure import is_tongue


def from_masks(folder: Path, photos: list[str]) -> FindTongue:
    """Masks are matched to the photos' names as they are in a dataset."""
    masks: dict[str, list[Path]] = {}
    finder = Finder({Path(name).with_suffix(".png").as_posix() for name in photos})
    for file in find_images(folder):
        for name in finder.annotated(file.relative_to(folder).as_posix()):
            masks.setdefault(name, []).append(file)

    def find(name: str, pixels: np.ndarray) -> np.ndarray:
        files = masks.get(Path(name).with_suffix(".png").as_posix(), [])
        if len(files) != 1:
            raise InputError(f"{folder} has {len(files) or 'no'} masks for {name}.")
        mask = read_mask(files[0]) > 0
        if mask.shape != pixels.shape[:2]:
            raise InputError(f"{files[0]} is not the size of the upright photo.")
        if mask[[0, 0, -1, -1], [0, -1, 0, -1]].all() and not mask.all():
            raise InputError(f"{files[0]} looks inverted: it marks all four corners as tongue.")
        return _checked(mask, name)

    return find


def from_model(reference: str) -> FindTongue:
    # These import torch, which pre-labelling from masks does without.
    from clinigate.models.predictor import Predictor
    from clinigate.pipelines.promotion import open_version

    try:
        _, bundle = open_version(Project.find(), reference)
    except InputError as error:
        raise InputError(f"{error} Without a tongue model, give --masks.") from error
    if bundle.spec.task != "segmentation" or bundle.spec.upstream:
        raise InputError(f"--tongue needs a tongue segmenter, not a model of {bundle.spec.target}.")
    predictor = Predictor(bundle)

    def find(name: str, pixels: np.ndarray) -> np.ndarray:
        (found,) = predictor.predict_cases([Case(name, (Photo(name, pixels, name),))])
        return _checked(found.mask, name)

    return find


def _checked(mask: np.ndarray | None, name: str) -> np.ndarray:
    if mask is None or not is_tongue(mask):
        raise InputError(f"no tongue was found in {name}.")
    return mask > 0
