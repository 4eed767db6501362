"""The papillae paper's U-Net on VGG16, for the tongue in a downscaled photo.

The paper gives no optimiser, schedule, batch size, size of the downscaled photo or ranges of
augmentation: those are our choices.
"""

default_scope = "mmseg"

size = (384, 576)
heavy_background = dict(annotation="lip")  # optional: without it, no pixel weighs more
clean_up = "none"

model = dict(
    type="EncoderDecoder",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
    ),
    backbone=dict(type="TimmBackbone", model_name="vgg16.tv_in1k", out_indices=(0, 1, 2, 3, 4)),
    decode_head=dict(
        type="UNetHead",
        widths=[64, 128, 256, 512],
        convs=2,
        norm_cfg=dict(type="BN"),
        dropout_ratio=0.5,
        out_channels=1,
        loss_decode=dict(type="WeightedIoULoss", heavy_weight=5),
    ),
    test_cfg=dict(mode="whole"),
)

train_dataloader = dict(
    batch_size=4,
    dataset=dict(
        pipeline=[
            dict(
                type="RandomView",
                rotate=45,
                mirrors=["horizontal", "vertical"],
                shear=10,
                zoom=(0.8, 1.25),
            ),
            dict(type="PhotoMetricDistortion", saturation_range=(1, 1), hue_delta=1),  # intensity
            dict(type="PackSegInputs"),
        ]
    ),
)

train_cfg = dict(max_iters=4000)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-4))
param_scheduler = [dict(type="PolyLR", power=0.9, by_epoch=False)]
