"""The keys of a classification recipe, and what is added to them from the data."""

from typing import Annotated, Any, Literal

from pydantic import Field

from clinigate.models.backend import Config
from clinigate.settings import Settings, parse

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[int, Field(ge=1)]


class Architecture(Settings):
    """A recipe's `model`."""

    encoder: str  # a timm model, `alexnet` or `googlenet`
    size: int = Field(ge=32, le=2048)  # images are resized to a square of this side
    stages: Positive = 1  # the depths of the encoder that the head sees
    grid: Positive = 1  # each feature map is averaged down to this side
    middle: bool = False  # the middle of each map, where the subject is, is averaged as well
    images: Positive = 8  # the most images of one modality that a case uses
    pooling: Literal["mean", "concat"] = "mean"  # how their features are combined
    width: Positive | None = None  # a dense layer at the end of each modality's stream
    fusion: Literal["concat", "add", "gate"] | None = None  # if set, a stream for each modality
    hidden: tuple[Positive, ...] = ()  # dense layers before the output
    dropout: Share = 0


class Augmentation(Settings):
    rotate: float = Field(default=0, ge=0, le=180)
    zoom: tuple[Annotated[float, Field(gt=0)], Annotated[float, Field(gt=0)]] = (1, 1)
    shift: Share = 0
    mirror: bool = False
    brightness: Share = 0
    contrast: Share = 0


class Taps(Settings):
    """Where an encoder's feature maps are taken."""

    options: dict[str, Any]  # for timm
    channels: int
    isotropic: bool  # all blocks have one resolution, as in a vision transformer


class Fitted(Settings):
    classes: int
    modalities: list[str | None]  # one for each stream; None takes any image
    scales: dict[str, tuple[float, float]]  # mean and deviation of each auxiliary target
    taps: Taps


class Recipe(Settings):
    model: Architecture
    augment: Augmentation = Augmentation()
    auxiliary: dict[str, Annotated[float, Field(ge=0)]] | None = None  # column: weight of its loss
    label_noise: Share = 0
    head_penalty: Annotated[float, Field(gt=0)] | None = None  # None leaves the head to the loop
    trainable: Share = 1  # of a pretrained encoder, counted from its output
    frozen: tuple[str, ...] = ()  # nor do its parameters train whose names contain one of these
    bf16: bool
    pretrained: bool
    load_from: str | None


class Design(Recipe):
    fitted: Fitted


def recipe_of(config: Config) -> Recipe:
    own = {key: value for key, value in config.items() if key in Recipe.model_fields}
    return parse(Recipe, own, source="The classification recipe")


def design_of(config: Config) -> Design:
    return Design(**dict(recipe_of(config)), fitted=config["fitted"])
