"""Hundreds of objects of a few pixels, on the tongue that the upstream model cuts out."""

_base_ = "detector.py"

view = dict(object_size=10)
model = dict(
    backbone=dict(out_indices=(1, 2)),
    bbox_head=dict(in_channels=(64, 128)),
)

train_cfg = dict(max_iters=400)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=20),
    dict(type="CosineAnnealingLR", by_epoch=False, begin=20),
]
