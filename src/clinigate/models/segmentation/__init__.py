"""Semantic segmentation, and counting by segmentation, on mmsegmentation."""

from contextlib import redirect_stdout

import clinigate.models.mmcv_ops  # noqa: F401

with redirect_stdout(None):  # mmseg prints which optional packages it did not find
    import mmseg.datasets
    import mmseg.models  # noqa: F401

from clinigate.models.segmentation.dataset import setup
from clinigate.models.segmentation.inference import predict
from clinigate.models.segmentation.network import build
from clinigate.models.segmentation.survey import configure

__all__ = ["build", "configure", "predict", "setup"]
