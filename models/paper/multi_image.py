"""The pharynx study's multiple-instance CNN. Give it `case` and `ensemble: true` in params.yaml.

From the paper: ConvNeXt-Base, three images of 384 px, concatenation, an MLP, and a squared loss on
age. The MLP's size, the weight of that loss, the augmentation and the schedule are our choice.
"""

default_scope = "mmengine"

model = dict(
    encoder="convnext_base.fb_in1k", size=384, images=3, pooling="concat", hidden=[512], dropout=0.2
)
augment = dict(rotate=15, zoom=(0.9, 1.25), shift=0.05, mirror=True, brightness=0.2, contrast=0.2)
auxiliary = dict(age=0.1)
label_noise = 0

train_dataloader = dict(batch_size=8)
train_cfg = dict(max_epochs=20, val_interval=1)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=5e-5, weight_decay=0.05), clip_grad=dict(max_norm=1)
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, end=1),
    dict(type="CosineAnnealingLR", begin=1),
]
