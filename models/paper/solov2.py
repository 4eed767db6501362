"""The pharynx paper's organ model: SOLOv2 for the posterior wall, tongue, tonsils and uvula.

The paper names only the architecture. This is mmdetection's SOLOv2 on ResNet-50; the input size,
optimiser, schedule and augmentation are our choices.
"""

_base_ = "mmdet::solov2/solov2_r50_fpn_1x_coco.py"

load_from = None

view = dict(longest_side=768, matte=True)
matching = dict(by="iou", iou=0.5)

model = dict(
    backbone=dict(
        _delete_=True, type="TimmBackbone", model_name="resnet50.a1_in1k", out_indices=(1, 2, 3, 4)
    )
)

train_dataloader = dict(
    _delete_=True,
    batch_size=4,
    dataset=dict(
        pipeline=[
            dict(
                type="RandomWarp", zoom=(0.85, 1.2), rotate=15, shift=0.08, mirrors=("horizontal",)
            ),
            dict(type="RandomCamera", strength=0.7),
            dict(type="PackDetInputs"),
        ]
    ),
)

train_cfg = dict(_delete_=True, max_epochs=36, val_interval=3)
optim_wrapper = dict(
    _delete_=True,
    optimizer=dict(type="AdamW", lr=2e-4, weight_decay=0.05),
    clip_grad=dict(max_norm=35),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, by_epoch=True, end=1),
    dict(type="MultiStepLR", by_epoch=True, milestones=[27, 33], gamma=0.1),
]
