"""Training samples, decoded once and kept within a fixed amount of memory."""

import io
import mmap
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import cv2
import numpy as np
from mmengine.dataset import Compose
from torch.utils.data import Dataset

from clinigate.errors import InputError
from clinigate.models.backend import Config

Sample = dict[str, np.ndarray]  # `img`, three channels of uint8, and any other arrays

MEMORY_LIMIT = 1 << 30
_JPEG = [
    *(cv2.IMWRITE_JPEG_QUALITY, 98),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]


class SampleStore:
    """Samples in memory up to `limit` bytes, and the rest compressed in a file with no name.

    Such a file leaves no patient's picture behind when the process is killed.
    """

    def __init__(self, samples: Iterable[Sample], limit: int = MEMORY_LIMIT) -> None:
        self.items: list[Sample | slice] = []
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        for sample in samples:
            limit -= sum(array.nbytes for array in sample.values())
            # A copy, because a crop keeps the whole photo alive.
            kept = {k: v.copy() for k, v in sample.items()} if limit >= 0 else self._spill(sample)
            self.items.append(kept)
        self.file.flush()

    def _spill(self, sample: Sample) -> slice:
        packed = io.BytesIO()
        arrays: dict[str, Any] = sample | {"img": cv2.imencode(".jpg", sample["img"], _JPEG)[1]}
        np.savez_compressed(packed, **arrays)
        start = self.file.tell()
        return slice(start, start + self.file.write(packed.getvalue()))

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Sample:
        """The arrays may be the stored ones: do not write into them."""
        item = self.items[index]
        if not isinstance(item, slice):
            return dict(item)
        # Forked workers share the file's position, which a map does not use.
        with mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ) as stored:
            sample: dict[str, Any] = dict(np.load(io.BytesIO(stored[item])))
        sample["img"] = cv2.imdecode(sample["img"], cv2.IMREAD_COLOR)
        return sample


class PipelineDataset(Dataset[Any]):
    """Runs a recipe's transforms on stored samples. `start` makes the first transform's input."""

    def __init__(
        self,
        samples: Iterable[Sample],
        pipeline: Sequence[Config],
        start: Callable[[Sample], dict[str, Any]],
    ) -> None:
        # Stock pipelines begin by reading files, which the manifest has done.
        steps = [step for step in pipeline if not step["type"].split(".")[-1].startswith("Load")]
        try:
            self.transforms = Compose(_with_pairs(steps))
        except (KeyError, TypeError, AssertionError) as error:
            raise InputError(f"The recipe's pipeline cannot be built: {error}") from error
        self.store = SampleStore(samples)
        self.start = start
        if not self.store:
            raise InputError("The upstream model refused every training image. Check its scores.")

    def __len__(self) -> int:
        return len(self.store)

    def __getitem__(self, index: int) -> Any:
        return self.transforms(self.start(self.store[index]))


def _with_pairs(value: Any) -> Any:
    """JSON has no tuples, and stock transforms insist on them for sizes and ranges."""
    if isinstance(value, dict):
        return {key: item if key == "prob" else _with_pairs(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    pair = len(value) == 2 and all(isinstance(item, int | float) for item in value)
    return tuple(value) if pair else [_with_pairs(item) for item in value]
