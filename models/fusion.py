"""A light fusion model: a stream to 64 values for each modality, then two dense layers."""

_base_ = "classifier.py"

model = dict(encoder="convnext_atto.d2_in1k", width=64, fusion="concat", hidden=[64])

train_dataloader = dict(batch_size=8)
