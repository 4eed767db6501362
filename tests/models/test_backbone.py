import json

import pytest
import timm
import torch
from safetensors.torch import save_file

from clinigate.errors import InputError, ServiceError
from clinigate.models.backbone import TimmBackbone, load_pretrained, timm_model


def test_swin_features_come_channels_first_at_any_size():
    backbone = TimmBackbone(
        "swin_tiny_patch4_window7_224", strict_img_size=False, embed_dim=24, depths=(1, 1, 1, 1)
    )
    shapes = [tuple(m.shape[1:]) for m in backbone(torch.zeros(1, 3, 64, 96))]
    assert shapes == [(24, 16, 24), (48, 8, 12), (96, 4, 6), (192, 2, 3)]


def test_unknown_model_is_named():
    with pytest.raises(InputError, match="resnet19"):
        timm_model("resnet19", pretrained=False)


def test_missing_weights_are_an_error_that_names_them():
    with pytest.raises(ServiceError, match=r"resnet18\.no_such_weights"):
        timm_model("resnet18.no_such_weights", pretrained=True)


def test_weights_from_a_folder_are_loaded_only_when_asked(tmp_path):
    source = timm.create_model("test_resnet")
    save_file(source.state_dict(), tmp_path / "model.safetensors")
    config = {"architecture": "test_resnet", "pretrained_cfg": {"num_classes": 1000}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    backbone = TimmBackbone(f"local-dir:{tmp_path}")
    assert not torch.equal(backbone.encoder.conv1[0].weight, source.conv1[0].weight)
    load_pretrained(backbone)
    assert torch.equal(backbone.encoder.conv1[0].weight, source.conv1[0].weight)
