"""A light quality screen. Its positive class must be the usable one."""

_base_ = "classifier.py"

model = dict(encoder="mobilenetv2_100.ra_in1k", size=160)
# Brightness, fog and framing are what it judges, so they are not varied.
augment = dict(_delete_=True, mirror=True)
