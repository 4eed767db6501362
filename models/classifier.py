"""The default classifier: a head on the four stages of ConvNeXt-Tiny, then brief fine-tuning."""

default_scope = "mmengine"

model = dict(
    encoder="convnext_tiny.fb_in22k",
    size=224,
    stages=4,
    grid=1,
    middle=True,
    images=8,
    pooling="mean",
    width=None,
    fusion=None,
    hidden=[],
    dropout=0,
)
augment = dict(rotate=10, zoom=(0.9, 1.25), shift=0.05, mirror=True, brightness=0.1, contrast=0.1)
auxiliary = dict()
label_noise = 0

# The head is first fitted on frozen features. Then it trains with the last quarter of the encoder.
head_penalty = 0.1
trainable = 0.25
frozen = []

train_dataloader = dict(batch_size=16)
train_cfg = dict(max_epochs=3, val_interval=3, val_begin=0)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=5e-5, weight_decay=0.01), clip_grad=dict(max_norm=1)
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, end=0.5),
    dict(type="CosineAnnealingLR", begin=0.5),
]
