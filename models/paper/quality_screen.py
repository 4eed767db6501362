"""The pharynx study's quality screen. The paper gives MobileNetV2; all else is our choice."""

default_scope = "mmengine"

model = dict(encoder="mobilenetv2_100.ra_in1k", size=224)
augment = dict(mirror=True)
label_noise = 0

train_dataloader = dict(batch_size=32)
train_cfg = dict(max_epochs=20, val_interval=1)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=3e-4, weight_decay=0.05))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, end=1),
    dict(type="CosineAnnealingLR", begin=1),
]
