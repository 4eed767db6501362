"""Counts small objects that touch: a U-Net on tiles, which also learns each object's core.

It looks only inside the upstream model's region. The keys are described in docs/segmentation.md.
"""

default_scope = "mmseg"

size = 128
scale = dict(object_size=18, follow_region=True)
clean_up = "split"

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
        out_indices=(0, 1, 2),
        frozen=["conv_dw"],
    ),
    decode_head=dict(
        type="UNetHead",
        widths=[48, 64],
        convs=2,
        upscale=2,
        norm_cfg=dict(type="BN"),
        loss_decode=[
            dict(type="CrossEntropyLoss", avg_non_ignore=True),
            dict(type="WeightedIoULoss"),
        ],
    ),
    test_cfg=dict(mode="slide", crop_size=512, stride=448),
)

train_dataloader = dict(
    batch_size=8,
    dataset=dict(
        pipeline=[
            dict(
                type="RandomView",
                zoom=(0.75, 1.35),
                stretch=1.15,
                rotate=180,
                shift=0.1,
                mirrors=["horizontal"],
            ),
            dict(type="RandomCamera", strength=0.6),
            dict(type="PackSegInputs"),
        ]
    ),
)

train_cfg = dict(max_iters=1000)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=4e-3, weight_decay=0.01),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.2))),
    clip_grad=dict(max_norm=1),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=50),
    dict(type="PolyLR", power=1, by_epoch=False, begin=50),
]
