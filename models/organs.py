"""A light SOLOv2: an outline for each of a few large objects, such as the organs of a throat."""

default_scope = "mmdet"

view = dict(longest_side=160, matte=True)
matching = dict(by="iou", iou=0.5)

model = dict(
    type="SOLOv2",
    data_preprocessor=dict(
        type="DetDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_mask=True,
        pad_size_divisor=32,
    ),
    backbone=dict(type="TimmBackbone", model_name="resnet18.a1_in1k", out_indices=(1, 2, 3)),
    neck=dict(
        type="FPN",
        in_channels=[64, 128, 256],
        out_channels=64,
        num_outs=3,
        norm_cfg=dict(type="BN"),
    ),
    mask_head=dict(
        type="SOLOV2Head",
        num_classes=4,
        in_channels=64,
        feat_channels=64,
        stacked_convs=2,
        strides=[4, 8, 16],
        scale_ranges=((1, 24), (16, 56), (40, 2048)),
        num_grids=[20, 14, 10],
        pos_scale=0.2,
        cls_down_index=0,
        norm_cfg=dict(type="GN", num_groups=8),
        mask_feature_head=dict(
            feat_channels=32,
            start_level=0,
            end_level=2,
            out_channels=32,
            mask_stride=4,
            norm_cfg=dict(type="GN", num_groups=8),
        ),
        loss_mask=dict(type="DiceLoss", use_sigmoid=True, loss_weight=3.0),
        loss_cls=dict(type="FocalLoss", use_sigmoid=True, gamma=2.0, alpha=0.25, loss_weight=1.0),
    ),
    test_cfg=dict(
        nms_pre=2000,
        max_per_img=1000,
        score_thr=0.1,
        mask_thr=0.5,
        filter_thr=0.05,
        kernel="gaussian",
        sigma=2.0,
    ),
)

# No crop: SOLOv2 lays its grid over the whole input, so training must frame it as prediction does.
train_dataloader = dict(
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

train_cfg = dict(max_iters=600)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.05), clip_grad=dict(max_norm=10)
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, by_epoch=False, end=60),
    dict(type="CosineAnnealingLR", by_epoch=False, begin=60),
]
