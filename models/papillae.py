"""Counts small objects that touch: a U-Net on tiles, which also learns each object's core.

It looks only inside the upstream model's region. The keys are described in docs/segmentation.md.
"""

_base_ = "segmenter.py"

size = 128
scale = dict(object_size=18, follow_region=True)
clean_up = "split"

model = dict(
    backbone=dict(out_indices=(0, 1, 2)),
    decode_head=dict(widths=[48, 64], convs=2, upscale=2),
    test_cfg=dict(mode="slide"),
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
optim_wrapper = dict(
    optimizer=dict(lr=4e-3), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.2)))
)
