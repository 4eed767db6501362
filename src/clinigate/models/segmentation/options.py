"""The keys that a segmentation recipe adds to those of mmsegmentation."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from clinigate.models.backend import Config
from clinigate.settings import Settings, parse

Size = Annotated[
    tuple[PositiveInt, PositiveInt], BeforeValidator(lambda v: (v, v) if isinstance(v, int) else v)
]


class Slide(Settings):
    """mmsegmentation's `test_cfg` for a sliding window. Sizes are (height, width)."""

    mode: Literal["slide", "auto"]
    crop_size: Size
    stride: Size

    @model_validator(mode="after")
    def _leaves_no_gaps(self) -> Self:
        if any(step > side for step, side in zip(self.stride, self.crop_size, strict=True)):
            raise ValueError("`stride` is larger than `crop_size`, so pixels would be skipped")
        return self


class Scale(Settings):
    """How much a photo is resized before it is cut into tiles."""

    object_size: PositiveFloat | None = None  # the width in pixels that a typical object gets
    follow_region: bool = False  # the region's size sets the scale, and the camera's pixels do not
    # Measured on the training data:
    factor: PositiveFloat = 1
    region_size: PositiveFloat | None = None  # the square root of the region's area, once resized


class HeavyBackground(Settings):
    """The background pixels to which `WeightedIoULoss` gives its weight."""

    between_objects: PositiveFloat | None = None  # those this near to at least two objects
    annotation: str | None = None  # those marked in this annotation, where there is one


class Options(Settings):
    size: Size = (512, 512)  # of a training view, and of the whole photo in prediction
    close_ups: float = Field(default=0, ge=0, lt=1)  # share of views; prediction then looks twice
    empty_views: float = Field(default=0, ge=0, lt=1)  # share of views with no object in them
    mirror: bool | Literal["auto"] = False  # average with the prediction for the mirror image
    scale: Scale = Scale()
    heavy_background: HeavyBackground | None = None
    clean_up: Literal["auto", "none", "largest", "split", "erode_and_filter"] = "none"
    slide: Slide | None = None


def options_of(config: Config) -> Options:
    values = {key: config[key] for key in Options.model_fields if key in config}
    test = config["model"].get("test_cfg") or {}
    values["slide"] = test if test.get("mode", "whole") != "whole" else None
    return parse(Options, values, source="The recipe")
