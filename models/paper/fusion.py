"""The fusion study's model of two modalities. `fusion` is `concat`, `add` or `gate`.

The learning rate, the input size, the ranges of the augmentation and the width of the first dense
layer after the fusion are our choice.
"""

default_scope = "mmengine"

model = dict(encoder="alexnet", size=224, grid=6, images=1, width=64, fusion="concat", hidden=[64])
augment = dict(rotate=15, mirror=True, brightness=0.2, contrast=0.2)
label_noise = 0

train_dataloader = dict(batch_size=32)
train_cfg = dict(max_epochs=40, val_interval=1)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-4))
param_scheduler = dict(type="StepLR", step_size=10, gamma=0.1)
