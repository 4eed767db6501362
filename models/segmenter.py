"""The default segmenter: a U-Net on ConvNeXt-Atto, for any number of classes and objects.

Each "auto" is settled from the training masks. The keys are described in docs/segmentation.md.
"""

default_scope = "mmseg"

size = "auto"
close_ups = 0.7
empty_views = 0.05
mirror = "auto"
clean_up = "auto"
scale = dict(object_size=20)  # used when the objects are so small that photos are tiled

model = dict(
    type="EncoderDecoder",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
    ),
    backbone=dict(
        type="TimmBackbone",
        model_name="convnext_atto.d2_in1k",
        frozen=["conv_dw"],  # their gradients are a fifth of a step on a CPU
    ),
    decode_head=dict(
        type="UNetHead",
        widths=[32, 48, 96],
        norm_cfg=dict(type="BN"),
        loss_decode=[
            dict(type="CrossEntropyLoss", avg_non_ignore=True),
            dict(type="WeightedIoULoss"),
        ],
    ),
    test_cfg=dict(mode="auto", crop_size=512, stride=448),
)

train_dataloader = dict(
    batch_size=4,
    dataset=dict(
        pipeline=[
            dict(
                type="RandomView",
                zoom=(0.75, 1.35),
                far=0.1,
                stretch=1.3,
                rotate=25,
                shear=8,
                shift=0.08,
                mirrors=["horizontal"],
            ),
            dict(type="RandomCamera"),
            dict(type="PackSegInputs"),
        ]
    ),
)

train_cfg = dict(max_iters=4000)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=3e-3, weight_decay=0.01),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.15))),
    clip_grad=dict(max_norm=1),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=200),
    dict(type="PolyLR", power=1, by_epoch=False, begin=200),
]
