"""Detection and instance segmentation through mmdetection: the four functions of a `Backend`."""

import clinigate.models.mmcv_ops  # noqa: F401
from clinigate.models.detection.inference import attention_map, predict
from clinigate.models.detection.network import build, setup
from clinigate.models.detection.sizing import configure

__all__ = ["attention_map", "build", "configure", "predict", "setup"]
