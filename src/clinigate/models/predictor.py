"""Run a bundle. Evaluation, `clinigate predict` and serving all go through here."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from clinigate.data_contracts.manifest import Manifest
from clinigate.errors import InputError
from clinigate.evaluation.predictions import Prediction
from clinigate.models.backend import Case, Config, Photo, backend_for
from clinigate.models.bundle import Bundle
from clinigate.models.cases import group_cases, read_cases
from clinigate.models.cluster import spread, uses_ray
from clinigate.models.device import place, scope_of
from clinigate.models.entry import Task

_BATCH_PHOTOS = 16
_BATCH_PIXELS = 8_000_000
_CASES_PER_JOB = 32


class Predictor:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.upstream = Upstream(bundle.upstream) if bundle.upstream else None

    @cached_property
    def networks(self) -> list[nn.Module]:
        spec = self.bundle.spec
        return [
            load_network(spec.task, spec.config, load_file(self.bundle.path / member.weights))
            for member in spec.members
        ]

    def cases(self, images: Manifest) -> Iterator[Case]:
        return read_cases(images, group_cases(images.table, self.bundle.spec.case))

    def prepare(self, case: Case) -> Case | None:
        """The case as the back end gets it, or None if the upstream model refuses it."""
        (prepared,) = self.upstream.apply([case]) if self.upstream else [case]
        return prepared if prepared.photos else None

    def predict(self, images: Manifest) -> Iterator[Prediction]:
        return self._predict_all(images, group_cases(images.table, self.bundle.spec.case), None)

    def predict_cases(
        self, cases: Iterable[Case], members: Sequence[int] | None = None
    ) -> Iterator[Prediction]:
        spec = self.bundle.spec
        networks = self.networks if members is None else [self.networks[i] for i in members]
        return Chain(spec.task, spec.config, self.upstream).run(networks, cases, spec.threshold)

    def predict_held_out(self, rows: Manifest, whole: Manifest) -> Iterator[Prediction]:
        """Predict each row's case with the members that never saw its patient, if there are any."""
        spec = self.bundle.spec
        case_of = {}
        if spec.case:
            cases = group_cases(whole.usable(spec.target, spec.where).table, spec.case)
            case_of = {image_id: ids for ids in cases.values() for image_id in ids}
        by_members: dict[tuple[int, ...], dict[str, list[str]]] = {}
        unseen = self.bundle.unseen(whole.table).loc[rows.table.index]
        for row, flags in zip(unseen.index, unseen.to_numpy(), strict=True):
            if members := tuple(np.flatnonzero(flags).tolist()):
                by_members.setdefault(members, {})[row] = case_of.get(row, [row])
        for members, cases in by_members.items():
            yield from self._predict_all(whole, cases, members)

    def _predict_all(
        self, images: Manifest, cases: dict[str, list[str]], members: Sequence[int] | None
    ) -> Iterator[Prediction]:
        if not uses_ray():
            return self.predict_cases(read_cases(images, cases), members)
        items = list(cases.items())
        parts = (dict(items[i : i + _CASES_PER_JOB]) for i in range(0, len(items), _CASES_PER_JOB))
        jobs = ((images.take(list(chain(*part.values()))), part) for part in parts)
        work = partial(_predict_part, self.bundle.path, self.bundle.digest, members)
        return chain.from_iterable(spread(work, jobs))


def _predict_part(
    bundle: Path,
    digest: str,
    members: Sequence[int] | None,
    job: tuple[Manifest, dict[str, list[str]]],
) -> list[Prediction]:
    return list(_worker_predictor(bundle, digest).predict_cases(read_cases(*job), members))


@lru_cache(maxsize=1)
def _worker_predictor(path: Path, digest: str) -> Predictor:
    bundle = Bundle.open(path)
    if bundle.digest != digest:
        raise InputError(f"A node has another bundle at {path}. All must share one project folder.")
    return Predictor(bundle)


def load_network(task: Task, config: Config, weights: dict[str, torch.Tensor]) -> nn.Module:
    backend = backend_for(task)
    with scope_of(config):
        network = backend.build(config)
    network.load_state_dict(weights)
    return place(network).eval()


class Upstream:
    """A model that looks at each photo first: it finds the region, or screens out poor photos."""

    def __init__(self, bundle: Bundle, *, remember: bool = False) -> None:
        self.spec = bundle.spec
        self.predictor = Predictor(bundle)
        # Training passes over the same photos many times. Regions are kept compressed.
        self.remember = remember
        self.answers: dict[str, bytes | float | None] = {}

    @property
    def refusal(self) -> str:
        if self.spec.task == "segmentation":
            return f"no {self.spec.target} was found"
        return "no image passed the quality screen"

    def apply(self, cases: Sequence[Case]) -> list[Case]:
        """The cases with regions or qualities set, less the photos that cannot be used."""
        answers = self.answers if self.remember else {}
        new = {p.sha256: p for case in cases for p in case.photos if p.sha256 not in answers}
        for prediction in self.predictor.predict_cases(Case(k, (p,)) for k, p in new.items()):
            answers[prediction.id] = self._keep(prediction)
        return [replace(case, photos=tuple(_marked(case.photos, answers))) for case in cases]

    def _keep(self, prediction: Prediction) -> bytes | float | None:
        if prediction.mask is not None and prediction.mask.any():
            return zlib.compress(np.packbits(prediction.mask > 0).tobytes(), level=1)
        if prediction.scores is not None and prediction.scores[-1] >= self.spec.threshold:
            return float(prediction.scores[-1])
        return None


def _marked(photos: Sequence[Photo], answers: dict[str, bytes | float | None]) -> Iterator[Photo]:
    for photo in photos:
        answer = answers[photo.sha256]
        if isinstance(answer, bytes):
            height, width = photo.pixels.shape[:2]
            packed = np.frombuffer(zlib.decompress(answer), np.uint8)
            region = np.unpackbits(packed, count=height * width).reshape(height, width)
            yield replace(photo, region=region.view(bool))
        elif answer is not None:
            yield replace(photo, quality=answer)


@dataclass(frozen=True)
class Chain:
    """The upstream model, then the back end: the same path in validation and in use."""

    task: Task
    config: Config
    upstream: Upstream | None

    def run(
        self, networks: Sequence[nn.Module], cases: Iterable[Case], threshold: float
    ) -> Iterator[Prediction]:
        backend = backend_for(self.task)
        refusal = self.upstream.refusal if self.upstream else None
        for batch in screened_batches(cases, self.upstream):
            usable = [case for case in batch if case.photos]
            with torch.inference_mode(), scope_of(self.config):
                found = backend.predict(self.config, networks, usable, threshold) if usable else []
            answers = iter(found)
            for case in batch:
                if case.photos:
                    yield replace(next(answers), region=case.photos[0].region)
                else:
                    yield Prediction(case.id, no_answer=refusal)


def screened_batches(cases: Iterable[Case], upstream: Upstream | None) -> Iterator[list[Case]]:
    """Batches of bounded memory, after the upstream model. A refused case has no photos."""
    batch: list[Case] = []
    for case in cases:
        batch.append(case)
        sizes = [photo.pixels[..., 0].size for case in batch for photo in case.photos]
        if len(sizes) >= _BATCH_PHOTOS or sum(sizes) >= _BATCH_PIXELS:
            yield upstream.apply(batch) if upstream else batch
            batch = []
    if batch:
        yield upstream.apply(batch) if upstream else batch
