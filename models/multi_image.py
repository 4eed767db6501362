"""A light classifier of a patient's three best images, with age as an auxiliary target."""

_base_ = "classifier.py"

model = dict(encoder="convnext_atto.d2_in1k", stages=3, images=3)
auxiliary = dict(age=0.1)
trainable = 1
frozen = ["conv_dw"]  # their gradients are a third of a step on a CPU

train_dataloader = dict(batch_size=8)
optim_wrapper = dict(optimizer=dict(lr=1e-4))
