"""The fusion study's model of one modality: AlexNet's convolutions, then layers of 64 and 2."""

_base_ = "fusion.py"

model = dict(fusion=None, hidden=[])
