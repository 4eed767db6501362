"""Detection and instance segmentation through mmdetection: the four functions of a `Backend`."""

import warnings
from contextlib import redirect_stdout

import clinigate.models.mmcv_ops  # noqa: F401

with redirect_stdout(None):  # mmdet prints which optional packages it did not find
    import mmdet.datasets  # noqa: F401

from clinigate.models.detection.inference import attention_map, predict
from clinigate.models.detection.network import build, setup
from clinigate.models.detection.sizing import configure

__all__ = ["attention_map", "build", "configure", "predict", "setup"]

warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")  # from mmdet's SOLOv2
