"""The classifier: a stream for each modality, which pools a case's images, and one head."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import torch
from mmengine.model import BaseModel
from torch import Tensor, nn
from torch.nn import functional

from clinigate.models.classification.design import Design
from clinigate.models.classification.encoder import Encoder


class Stream(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        model, taps = design.model, design.fitted.taps
        self.grid, self.slots = model.grid, model.images if model.pooling == "concat" else None
        self.middle = model.middle
        self.encoder = Encoder(model.encoder, taps)
        self.centre = nn.Buffer(torch.zeros(taps.channels, 1, 1))
        self.spread = nn.Buffer(torch.ones(taps.channels, 1, 1))
        pooled = taps.channels * model.grid**2 * (1 + model.middle) * (self.slots or 1)
        self.width = model.width or pooled
        self.dense = _dense([pooled, model.width] if model.width else [], model.dropout)

    def describe(self, images: Tensor) -> Tensor:
        """The features of each image: (images, channels, rows, columns)."""
        return torch.cat([self.shrink(m) for m in self.encoder(images)], dim=1)

    def shrink(self, maps: Tensor) -> Tensor:
        """The grid of averages, and beside it that of the middle half of each side."""
        side = maps.shape[-1]
        inner = slice(side // 4, side - side // 4)
        parts = [maps, maps[..., inner, inner]] if self.middle else [maps]
        return torch.cat([functional.adaptive_avg_pool2d(p.float(), self.grid) for p in parts], -1)

    def standardise(self, features: Tensor) -> Tensor:
        return (features - self.centre) / self.spread

    def pool(self, features: Tensor, counts: Tensor) -> Tensor:
        """A vector for each case, from the features of its `counts` consecutive images."""
        features = features.flatten(1)
        places = torch.arange(self.slots or int(counts.max()), device=counts.device)
        # A case with too few images goes through them again.
        stacked = features[(counts.cumsum(0) - counts)[:, None] + places % counts[:, None]]
        if self.slots:
            return stacked.flatten(1)
        return (stacked * (places < counts[:, None])[..., None]).sum(1) / counts[:, None]


class Fusion(nn.Module):
    def __init__(self, kind: str | None, streams: int, width: int) -> None:
        super().__init__()
        self.kind = kind
        self.width = width if kind == "add" else streams * width
        self.gate = nn.Linear(width, width) if kind == "gate" else None

    def forward(self, vectors: Tensor) -> Tensor:
        """From (cases, streams, width)."""
        if self.kind == "add":
            return vectors.sum(1)
        if self.gate:
            # Vectors have no space, so attention is over features. Equal attention changes nothing.
            attention = self.gate(vectors.sum(1)).softmax(-1) * vectors.shape[-1]
            vectors = vectors * attention[:, None]
        return vectors.flatten(1)


class Classifier(BaseModel):
    """Its outputs are a logit for each class, then the standardised auxiliary targets."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        model, fitted = design.model, design.fitted
        self.classes = fitted.classes
        self.auxiliary_weights = [(design.auxiliary or {})[column] for column in fitted.scales]
        self.fixed_statistics = False
        streams = [Stream(design) for _ in fitted.modalities]
        self.streams: Any = nn.ModuleList(streams)
        self.fusion = Fusion(model.fusion, len(streams), streams[0].width)
        widths = [self.fusion.width, *model.hidden]
        output = nn.Linear(widths[-1], fitted.classes + len(fitted.scales))
        self.head = nn.Sequential(*_dense(widths, model.dropout), output)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for stream in self.streams if self.fixed_statistics else ():
            stream.encoder.eval()
        return self

    def forward(
        self,
        images: Sequence[Tensor],
        counts: Sequence[Tensor],
        labels: Tensor | None = None,
        auxiliary: Tensor | None = None,
        mode: str = "tensor",
    ) -> Any:
        """`images` and `counts` hold, for each stream, its images and how many each case has."""
        features = [s.describe(x) for s, x in zip(self.streams, images, strict=True)]
        # Thousands of features are summed, for which bfloat16 is too coarse.
        with torch.autocast(features[0].device.type, enabled=False):
            standard = [s.standardise(x) for s, x in zip(self.streams, features, strict=True)]
            outputs = self.decide(self.pool(standard, counts))
            return self.losses(outputs, labels, auxiliary) if mode == "loss" else outputs

    def pool(self, features: Sequence[Tensor], counts: Sequence[Tensor]) -> list[Tensor]:
        return [s.pool(x, n) for s, x, n in zip(self.streams, features, counts, strict=True)]

    def decide(self, pooled: Sequence[Tensor]) -> Tensor:
        vectors = [stream.dense(x) for stream, x in zip(self.streams, pooled, strict=True)]
        return self.head(self.fusion(torch.stack(vectors, dim=1)))

    def losses(self, outputs: Tensor, labels: Any, auxiliary: Any) -> dict[str, Tensor]:
        """Cross-entropy, and the squared error of the auxiliary values that are not NaN."""
        logits, estimates = outputs[:, : self.classes], outputs[:, self.classes :]
        known = ~auxiliary.isnan()
        errors = ((estimates - auxiliary.nan_to_num()) * known).square().mean(0)
        return {
            "loss_class": functional.cross_entropy(logits, labels),
            "loss_auxiliary": errors @ errors.new_tensor(self.auxiliary_weights),
        }


def _dense(widths: Sequence[int], dropout: float) -> nn.Sequential:
    blocks = ((nn.Linear(*pair), nn.ReLU(), nn.Dropout(dropout)) for pair in pairwise(widths))
    return nn.Sequential(*(layer for block in blocks for layer in block))
