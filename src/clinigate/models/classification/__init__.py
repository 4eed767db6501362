"""Classification on timm: of one image, of a patient's images, or of several modalities."""

from collections.abc import Sequence
from typing import cast

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from clinigate.errors import InputError
from clinigate.evaluation.predictions import Prediction
from clinigate.models.backend import Case, Config, Setup, TrainingData
from clinigate.models.classification.dataset import Cases, auxiliary_scale, collate
from clinigate.models.classification.design import Design, Fitted, design_of, recipe_of
from clinigate.models.classification.encoder import find_taps
from clinigate.models.classification.head import fit_head
from clinigate.models.classification.inputs import case_inputs, choose_photos, lacking
from clinigate.models.classification.network import Classifier
from clinigate.models.device import mixed_precision, place


def configure(recipe: Config, data: TrainingData) -> Config:
    own, table = recipe_of(recipe), data.manifest.table
    if data.target in data.manifest.annotations:
        raise InputError(f"{data.target!r} is an annotation. A classifier needs a label column.")
    fitted = Fitted(
        classes=len(data.classes),
        modalities=[*_modalities(data)] if own.model.fusion else [None],
        scales={column: auxiliary_scale(table, column) for column in own.auxiliary or {}},
        taps=find_taps(own.model),
    )
    # Defaults are written out, so that a bundle keeps its meaning when they change.
    return recipe | own.model_dump() | {"fitted": fitted.model_dump()}


def _modalities(data: TrainingData) -> list[str]:
    found = sorted(data.manifest.table.reindex(columns=["modality"])["modality"].dropna().unique())
    if len(found) < 2:
        raise InputError(
            "Fusion needs two modalities, and the training images have "
            f"{', '.join(found) or 'none'}. Check the `modality` column and the model's `where`."
        )
    return found


def build(config: Config) -> Classifier:
    return Classifier(design_of(config))


def setup(config: Config, data: TrainingData) -> Setup:
    design = design_of(config)
    network = Classifier(design)
    if design.load_from:
        _load_encoders(network, design.load_from)
    elif design.pretrained:
        for stream in network.streams:
            stream.encoder.load_pretrained()
    if design.load_from or design.pretrained:
        for stream in network.streams:
            stream.encoder.freeze(design.trainable, design.frozen)
    cases = Cases(design, data)
    if design.head_penalty:
        fit_head(cast(Classifier, place(network)), cases, design, design.head_penalty)
        network.fixed_statistics = True  # batch statistics would change the head's features
    return Setup(network, cases, collate)


def _load_encoders(network: Classifier, path: str) -> None:
    try:
        weights = load_file(path)
        own = [key for key in network.state_dict() if ".encoder." in key]
        network.load_state_dict({key: weights[key] for key in own}, strict=False)
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(
            f"`load_from` must be the weights of a bundle with the same encoder. {path}: {error}"
        ) from error


def predict(
    config: Config, networks: Sequence[nn.Module], cases: Sequence[Case], threshold: float
) -> list[Prediction]:
    design = design_of(config)
    # Outside inference mode, autocast converts the weights once instead of for each case.
    with torch.inference_mode(False), torch.no_grad(), mixed_precision(enabled=design.bf16):
        return [_predict(case, cast(Sequence[Classifier], networks), design) for case in cases]


def _predict(case: Case, networks: Sequence[Classifier], design: Design) -> Prediction:
    """Each case goes through alone: kernels round differently at different batch sizes."""
    streams = choose_photos(case, design)
    if reason := lacking(streams, design):
        return Prediction(case.id, no_answer=reason)
    inputs = networks[0].data_preprocessor(case_inputs(streams, design))
    logits = torch.cat([network(**inputs)[:, : network.classes] for network in networks])
    # In single precision, confident cases would tie at exactly 1.
    return Prediction(case.id, scores=logits.cpu().double().softmax(1).mean(0).numpy())
