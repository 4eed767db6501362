"""Which photos of a case the network sees, and as what tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from clinigate.data_contracts.values import spelling_key
from clinigate.models.backend import Case, Photo
from clinigate.models.classification.design import Design
from clinigate.models.pixels import resize


def choose_photos(case: Case, design: Design) -> list[list[Photo]]:
    """For each stream, its best photos. Quality and content set their order; names never do."""
    ranked = sorted(case.photos, key=lambda photo: (-(photo.quality or 0), photo.sha256))
    streams = []
    for modality in design.fitted.modalities:
        own = (photo for photo in ranked if modality is None or _shows(photo, modality))
        streams.append(list({photo.sha256: photo for photo in own}.values())[: design.model.images])
    return streams


def _shows(photo: Photo, modality: str) -> bool:
    return spelling_key(photo.modality or "") == spelling_key(modality)


def lacking(streams: Sequence[Sequence[Photo]], design: Design) -> str | None:
    """Why a case gets no answer, if a stream has no photo."""
    modalities = design.fitted.modalities
    missing = [str(m) for m, photos in zip(modalities, streams, strict=True) if not photos]
    return f"no {' or '.join(missing)} image" if missing else None


def window(photo: Photo) -> tuple[slice, slice]:
    """The box around the upstream model's region, or the whole photo."""
    if photo.region is None:
        return slice(None), slice(None)
    rows, columns = (np.flatnonzero(photo.region.any(axis=axis)) for axis in (1, 0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def view(photo: Photo, size: int) -> np.ndarray:
    """Squeezed to a square, since a central crop could cut off the finding."""
    return resize(photo.pixels[window(photo)], (size, size))


def as_batch(views: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(views)).permute(0, 3, 1, 2)


def as_inputs(cases: Sequence[Sequence[Sequence[np.ndarray]]]) -> dict[str, list[Tensor]]:
    """The classifier's arguments, from views listed by case and stream."""
    streams = list(zip(*cases, strict=True))
    return {
        "images": [as_batch([v for views in stream for v in views]) for stream in streams],
        "counts": [torch.tensor([len(views) for views in stream]) for stream in streams],
    }


def case_inputs(streams: Sequence[Sequence[Photo]], design: Design) -> dict[str, list[Tensor]]:
    return as_inputs([[[view(photo, design.model.size) for photo in own] for own in streams]])
