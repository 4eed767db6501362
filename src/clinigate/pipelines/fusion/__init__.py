"""The fusion study: backbones, ways to fuse modalities, and label noise."""
