"""The prickle paper's tongue segmenter: UperNet on a Swin Transformer.

The paper starts from ADE20K weights, and this from ImageNet's. It names neither the size of the
Swin nor that of the crops: those, and the head's widths, follow Swin-T's ADE20K configuration.
"""

default_scope = "mmseg"

size = (512, 512)
clean_up = "largest"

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
        model_name="swin_tiny_patch4_window7_224.ms_in1k",
        strict_img_size=False,
        drop_path_rate=0.3,
    ),
    decode_head=dict(
        type="UPerHead",
        in_index=[0, 1, 2, 3],
        channels=512,
        norm_cfg=dict(type="BN"),
        loss_decode=dict(type="CrossEntropyLoss"),
    ),
    auxiliary_head=dict(
        type="FCNHead",
        in_channels=384,
        in_index=2,
        channels=256,
        num_convs=1,
        concat_input=False,
        norm_cfg=dict(type="BN"),
        loss_decode=dict(type="CrossEntropyLoss", loss_weight=0.4),
    ),
    test_cfg=dict(mode="whole"),
)

train_dataloader = dict(
    batch_size=4,
    dataset=dict(
        pipeline=[
            dict(type="RandomView", zoom=(1, 1.4), shift=0.1, mirrors=["horizontal"]),  # crop, flip
            dict(type="PhotoMetricDistortion"),
            dict(type="PackSegInputs"),
        ]
    ),
)

train_cfg = dict(max_epochs=20)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=6e-5, weight_decay=1e-2))
param_scheduler = [dict(type="PolyLR", power=1, by_epoch=True)]
