"""The prickle paper's detector: Faster R-CNN on the matted tongue, enlarged four times.

The paper gives the optimiser, rate, weight decay, batch, epochs and kinds of augmentation. The
backbone, anchor sizes, milestones, warm-up, clipping and augmentation ranges are our choices.
"""

_base_ = "mmdet::_base_/models/faster-rcnn_r50_fpn.py"

default_scope = "mmdet"

# The paper starts from a trained detector. Name its file here; else the backbone is ImageNet's.
load_from = None

view = dict(upsample=4, longest_side=3072, matte=True)
matching = dict(by="iou", iou=0.5)

model = dict(
    backbone=dict(
        _delete_=True, type="TimmBackbone", model_name="resnet50.a1_in1k", out_indices=(1, 2, 3, 4)
    ),
    # 8, 12 and 16 px at the finest level: 2 to 4 px of the photo.
    rpn_head=dict(anchor_generator=dict(scales=[2, 3, 4], ratios=[1.0])),
)

train_dataloader = dict(
    batch_size=4,
    dataset=dict(
        pipeline=[
            dict(
                type="RandomWarp",
                mirrors=("horizontal",),
                crop=1024,
                zoom=(0.8, 1.25),
                shift=0.1,
                rotate=15,
            ),
            dict(type="PackDetInputs"),
        ]
    ),
)

train_cfg = dict(max_epochs=100, val_interval=10)
optim_wrapper = dict(
    optimizer=dict(type="SGD", lr=5e-2, momentum=0.9, weight_decay=1e-4),
    clip_grad=dict(max_norm=35),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.001, by_epoch=True, end=10),
    dict(type="MultiStepLR", by_epoch=True, milestones=[67, 92], gamma=0.1),
]
