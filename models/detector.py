"""Boxes of any size and number, on a CPU. Input size and crop are fitted to the training data."""

default_scope = "mmdet"

view = dict(longest_side="auto", object_size=16, upsample=None, matte=True)
matching = dict(by="iou", iou=0.5)

model = dict(
    type="SingleStageDetector",
    data_preprocessor=dict(
        type="DetDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_size_divisor=32,
    ),
    backbone=dict(type="TimmBackbone", model_name="resnet18.a1_in1k", out_indices=(1, 2, 3, 4)),
    bbox_head=dict(
        type="CentreHead", num_classes=1, in_channels=(64, 128, 256, 512), channels=64, stride=4
    ),
    test_cfg=dict(score_thr=0.05, iou_threshold=0.5),
)

train_dataloader = dict(
    batch_size=8,
    dataset=dict(
        pipeline=[
            dict(
                type="RandomWarp",
                crop="auto",
                zoom=(0.75, 1.33),
                stretch=1.15,
                mirrors=("horizontal", "vertical"),
            ),
            dict(type="RandomCamera", strength=0.7),
            dict(type="PackDetInputs"),
        ]
    ),
)

train_cfg = dict(max_iters=1500)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=2e-3, weight_decay=0.05))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=75),
    dict(type="CosineAnnealingLR", by_epoch=False, begin=75),
]
