"""The prickle paper's ablation without segmentation: its detector on the raw photo."""

_base_ = "faster_rcnn.py"

view = dict(matte=False)
