"""The prickle paper's plain Faster R-CNN: no enlargement, and the stock anchors of 32 px and up."""

_base_ = "faster_rcnn.py"

view = dict(upsample=1)
model = dict(rpn_head=dict(anchor_generator=dict(scales=[8], ratios=[0.5, 1.0, 2.0])))
