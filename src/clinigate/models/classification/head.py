"""Fit the head on the frozen encoder's features, before the encoder is trained.

A random head's gradients would undo what the encoder knows (Kumar et al., ICLR 2022).
"""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn

from clinigate.models.classification.dataset import Cases, targets
from clinigate.models.classification.design import Design
from clinigate.models.classification.inputs import as_batch
from clinigate.models.classification.network import Classifier, Stream
from clinigate.models.device import device, mixed_precision

_BATCH = 8
_ITERATIONS = 100
_LEAST_SPREAD = 0.1  # of the channels' mean, so that a nearly dead channel is not blown up


def fit_head(network: Classifier, cases: Cases, design: Design, penalty: float) -> None:
    features, counts = [], []
    for number, stream in enumerate(network.eval().streams):
        positions = [example.streams[number] for example in cases.examples]
        raw = _features(stream, cases, [p for own in positions for p in own], design)
        spread = raw.var(0).mean((1, 2), keepdim=True).sqrt()
        stream.centre.copy_(raw.mean((0, 2, 3))[:, None, None])
        stream.spread.copy_(spread + _LEAST_SPREAD * spread.mean() + torch.finfo().tiny)
        features.append(stream.standardise(raw))
        counts.append(torch.tensor([len(own) for own in positions], device=device()))
    pooled = network.pool(features, counts)
    truth = network.data_preprocessor(targets(cases.examples))

    parts = nn.ModuleList([*(s.dense for s in network.streams), network.fusion, network.head])
    weights = [layer.weight for layer in parts.modules() if isinstance(layer, nn.Linear)]
    optimizer = torch.optim.LBFGS(
        parts.parameters(), max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimizer.zero_grad()
        # A normal prior of variance 1 / (penalty × inputs), which matters less as cases are added.
        prior = sum(w.shape[1] * w.square().sum() for w in weights) * penalty / (2 * len(cases))
        loss = torch.stack(list(network.losses(network.decide(pooled), **truth).values())).sum()
        (loss + prior).backward()
        return (loss + prior).detach()

    optimizer.step(objective)
    optimizer.zero_grad()


def _features(stream: Stream, cases: Cases, positions: Sequence[int], design: Design) -> Tensor:
    known = _features_by_view(_digest(stream), stream.grid, stream.middle, design.bf16)
    keys = [hashlib.sha256(cases.store[p]["img"].tobytes()).digest() for p in positions]
    new = [(key, p) for key, p in zip(keys, positions, strict=True) if key not in known]
    with torch.no_grad(), mixed_precision(enabled=design.bf16):
        for start in range(0, len(new), _BATCH):
            batch = dict(new[start : start + _BATCH])
            images = as_batch([cases.store[position]["img"] for position in batch.values()])
            known.update(zip(batch, stream.describe(images.to(device())), strict=True))
    return torch.stack([known[key] for key in keys])


@lru_cache(maxsize=2)
def _features_by_view(*_encoder: object) -> dict[bytes, Tensor]:
    """The folds of an ensemble start from one encoder, and have most images in common."""
    return {}


def _digest(stream: Stream) -> bytes:
    digest = hashlib.sha256(str(stream.centre.shape).encode())
    for value in stream.encoder.state_dict().values():
        digest.update(value.cpu().numpy().tobytes())
    return digest.digest()
