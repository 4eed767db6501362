"""Training and prediction on mmsegmentation, mmdetection and timm."""
