"""From a model's entry and a split manifest to a bundle. Test rows are dropped on the way in."""

import gc
import json
import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import safetensors.torch
from mmengine import dist
from mmengine.runner import set_random_seed
from torch import nn

from clinigate.data_contracts.manifest import Manifest
from clinigate.errors import InputError
from clinigate.evaluation.predictions import Prediction
from clinigate.evaluation.selection import choose_threshold, validation_score
from clinigate.models.backend import Case, Config, TrainingData, backend_for
from clinigate.models.bundle import (
    SPEC_FILE,
    UPSTREAM_FOLDER,
    Bundle,
    BundleSpec,
    Member,
    seen_keys,
)
from clinigate.models.cases import check_cases, first_rows, group_cases, read_cases
from clinigate.models.cluster import spread
from clinigate.models.device import scope_of
from clinigate.models.entry import ModelEntry
from clinigate.models.predictor import Chain, Upstream, load_network, screened_batches
from clinigate.models.recipe import read_recipe
from clinigate.models.runner import fit
from clinigate.storage import file_digest, replacing, value_digest, write_json

_WEIGHTS, _CURVE, _STATE = "weights.safetensors", "curve.json", "state.pt"
_UNTUNED_THRESHOLD = 0.5


@dataclass(frozen=True)
class _Course:
    """What all networks of one model share."""

    entry: ModelEntry
    classes: tuple[str, ...]
    upstream: Upstream | None
    config: Config

    def data(self, rows: Manifest) -> TrainingData:
        def cases() -> Iterator[Case]:
            for batch in screened_batches(self._cases(rows), self.upstream):
                yield from (case for case in batch if case.photos)

        return TrainingData(rows, self.entry.target, self.classes, cases)

    def predict(self, network: nn.Module, rows: Manifest) -> Iterator[Prediction]:
        chain = Chain(self.entry.task, self.config, self.upstream)
        return chain.run([network], self._cases(rows), _UNTUNED_THRESHOLD)

    def _cases(self, rows: Manifest) -> Iterator[Case]:
        return read_cases(rows, group_cases(rows.table, self.entry.case))


@dataclass(frozen=True)
class _Job:
    """One network. Its folder is named by a hash of its inputs, so no other run resumes from it."""

    course: _Course
    title: str
    seed: int
    rows: Manifest  # its training and validation rows
    tuning: Manifest  # the rows on which its predictions help to choose the threshold
    folder: Path


def train(
    entry: ModelEntry,
    manifest: Manifest,
    *,
    bundle: Path,
    work: Path,
    curves: Path,
    upstream: Bundle | None = None,
    engine: str = "",
) -> Bundle | None:
    """Write the bundle and its curves. Under torchrun, only the first rank does and gets it.

    `work` keeps interrupted and finished networks; `engine` is a hash of the code that made them.
    """
    rows = manifest.usable(entry.target, entry.where)
    check_cases(rows, entry.case, entry.target)
    rows = _subset(rows, "train", "validation")
    _check_upstream(upstream)
    screen = Upstream(upstream, remember=True) if upstream else None
    recipe = read_recipe(entry.recipe, entry.hyper)
    course = _Course(entry, manifest.classes(entry.target), screen, recipe)
    course = replace(course, config=_configure(course, rows))

    start = recipe["load_from"] and file_digest(Path(recipe["load_from"]))
    inputs = [
        engine,
        course.config,
        course.classes,
        entry.case,
        upstream and upstream.digest,
        start,
    ]
    jobs = list(_jobs(course, rows, bundle.name, work, inputs))
    for _ in spread(_fit, jobs):
        pass
    if not dist.is_main_process():
        return None

    result = _pack(course, jobs, bundle, upstream, synthetic=manifest.synthetic)
    _write_curves(jobs, curves)
    for stale in set(work.iterdir()) - {job.folder for job in jobs}:
        shutil.rmtree(stale, ignore_errors=True)
    return result


def _subset(rows: Manifest, *subsets: str) -> Manifest:
    return rows.take(rows.table["subset"].isin(subsets))


def _check_upstream(upstream: Bundle | None) -> None:
    if upstream is None or upstream.spec.task == "segmentation":
        return
    if upstream.spec.task != "classification" or len(upstream.spec.classes) != 2:
        raise InputError(
            f"{upstream.path.name} cannot be an upstream model: that must be a segmenter, "
            "or a quality screen of two classes whose positive class is the usable one."
        )


def _configure(course: _Course, rows: Manifest) -> Config:
    for subset in ("train", "validation"):
        if _subset(rows, subset).table.empty:
            raise InputError(
                f"No {subset} image has a label for {course.entry.target!r}. "
                "Label more patients, or check the model's `where`."
            )
    backend = backend_for(course.entry.task)
    with scope_of(course.config):
        config = backend.configure(course.config, course.data(_subset(rows, "train")))
    return json.loads(json.dumps(config))  # train on exactly what the bundle will hold


def _jobs(
    course: _Course, rows: Manifest, name: str, work: Path, inputs: list[object]
) -> Iterator[_Job]:
    entry, folds = course.entry, rows.table["fold"]
    parts = [(name, rows, _subset(rows, "validation"))]
    if entry.by_fold:
        # Out-of-fold predictions cannot both choose the threshold and be the evidence.
        tuning = ("validation",) if entry.evidence == "out_of_fold" else ("train", "validation")
        parts = [
            (f"{name}, fold {k}", rows.take(folds != k), _subset(rows.take(folds == k), *tuning))
            for k in sorted(folds.unique())
        ]
    for number, (title, own, tuning_rows) in enumerate(parts):
        if _subset(own, "train").table.empty:
            raise InputError(f"{title} has no training images. Label more patients.")
        seed = entry.seed + number
        folder = work / value_digest([inputs, seed, own.digest()])
        yield _Job(course, title, seed, own, tuning_rows, folder)


def _fit(job: _Job) -> None:
    finished = [(job.folder / _WEIGHTS).exists()]
    dist.broadcast_object_list(finished)
    if not finished[0]:
        _train_network(job)
        gc.collect()  # the Runner's cycles would keep every fold's network and samples


def _train_network(job: _Job) -> None:
    course, entry = job.course, job.course.entry
    validation = _subset(job.rows, "validation")

    def validate(network: nn.Module) -> float:
        if validation.table.empty:  # all are in the fold that is left out: the last weights stand
            return math.nan
        return validation_score(
            course.predict(network, validation),
            first_rows(validation, entry.case),
            entry.target,
            task=entry.task,
            matching=course.config.get("matching"),
        )

    backend = backend_for(entry.task)
    set_random_seed(job.seed)
    with scope_of(course.config):
        setup = backend.setup(course.config, course.data(_subset(job.rows, "train")))
        history = fit(
            course.config,
            setup,
            validate=validate,
            seed=job.seed,
            state_file=job.folder / _STATE,
            title=job.title,
        )
    if dist.is_main_process():
        with replacing(job.folder / _CURVE) as scratch:
            pd.DataFrame(history.curve).to_json(scratch, orient="records")
        with replacing(job.folder / _WEIGHTS) as scratch:
            scratch.write_bytes(safetensors.torch.save(history.best_weights))
        (job.folder / _STATE).unlink(missing_ok=True)


def _threshold(course: _Course, jobs: Sequence[_Job], tuning: Manifest) -> float:
    entry = course.entry

    def predictions() -> Iterator[Prediction]:
        for job in jobs:
            weights = safetensors.torch.load_file(job.folder / _WEIGHTS)
            yield from course.predict(load_network(entry.task, course.config, weights), job.tuning)

    return choose_threshold(
        predictions(),
        first_rows(tuning, entry.case),
        entry.target,
        task=entry.task,
        matching=course.config.get("matching"),
    )


def _pack(
    course: _Course, jobs: Sequence[_Job], path: Path, upstream: Bundle | None, *, synthetic: bool
) -> Bundle:
    tuning = replace(jobs[0].tuning, table=pd.concat(job.tuning.table for job in jobs))
    threshold = _threshold(course, jobs, tuning)
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    members = []
    for number, job in enumerate(jobs):
        file = shutil.copyfile(job.folder / _WEIGHTS, path / f"member-{number}.safetensors")
        seen = sorted(seen_keys(job.rows.table))
        members.append(Member(weights=file.name, sha256=file_digest(file), seen=seen))
    if upstream:
        shutil.copytree(upstream.path, path / UPSTREAM_FOLDER, copy_function=shutil.copyfile)
    spec = BundleSpec(
        **course.entry.model_dump(include={"task", "target", "case", "where"}),
        classes=list(course.classes),
        threshold=threshold,
        synthetic=synthetic or bool(upstream and upstream.spec.synthetic),
        config=course.config,
        members=members,
        threshold_seen=sorted(seen_keys(tuning.table)),
        upstream=upstream.digest if upstream else None,
    )
    write_json(path / SPEC_FILE, spec.model_dump())
    return Bundle.open(path)


def _write_curves(jobs: Sequence[_Job], path: Path) -> None:
    curves = [pd.read_json(job.folder / _CURVE).assign(member=i) for i, job in enumerate(jobs)]
    with replacing(path) as scratch:
        pd.concat(curves)[["member", "step", "loss", "validation"]].to_csv(scratch, index=False)
