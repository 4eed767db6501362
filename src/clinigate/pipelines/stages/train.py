"""Train a model, then predict the cases that it is judged on."""

from clinigate.console import out
from clinigate.errors import InputError
from clinigate.evaluation.files import write_predictions
from clinigate.models.bundle import Bundle
from clinigate.models.cluster import ranks_joined
from clinigate.models.predictor import Predictor
from clinigate.models.training import train as train_bundle
from clinigate.pipelines.evidence import evidence, manifest_of
from clinigate.pipelines.project import Model


def train(model: Model, upstream: Model | None, *, engine: str) -> None:
    out.print(f"Preparing the images and network of {model.name}.")
    manifest = manifest_of(model)
    held_out = evidence(model, manifest)
    upstream_bundle = Bundle.open(upstream.bundle) if upstream else None
    if (
        upstream_bundle
        and (seen := upstream_bundle.seen_rows(manifest.table)[held_out.table.index]).any()
    ):
        raise InputError(
            f"{model.entry.upstream} was trained on {seen.sum()} of the cases that {model.name} "
            "is to be judged on. Let both use one dataset, and `evidence: test`."
        )
    with ranks_joined():
        bundle = train_bundle(
            model.entry.model_copy(update={"recipe": model.root / model.entry.recipe}),
            manifest,
            bundle=model.bundle,
            work=model.checkpoints,
            curves=model.curves,
            upstream=upstream_bundle,
            engine=engine,
        )
    if bundle is not None:
        write_predictions(
            Predictor(bundle).predict_held_out(held_out, manifest),
            model.predictions,
            task=bundle.spec.task,
            classes=bundle.spec.classes,
            threshold=bundle.spec.threshold,
            case=bundle.spec.case,
        )
