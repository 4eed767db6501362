import json
from fractions import Fraction

import pytest
import timm
import torch
from mmengine.model import BaseModule
from safetensors.torch import save_file

from clinigate.errors import InputError, ServiceError
from clinigate.models.backbone import TimmBackbone, start_weights, timm_model

PRETRAINED = {"pretrained": True, "load_from": None}
RANDOM = {"pretrained": False, "load_from": None}


def network_on(backbone):
    network = BaseModule()
    network.backbone = backbone
    return network


def stock_backbone(checkpoint):
    backbone = BaseModule(init_cfg={"type": "Pretrained", "checkpoint": str(checkpoint)})
    backbone.gain = torch.nn.Parameter(torch.zeros(1))
    return backbone


def test_swin_features_come_channels_first_at_any_size():
    backbone = TimmBackbone(
        "swin_tiny_patch4_window7_224", strict_img_size=False, embed_dim=24, depths=(1, 1, 1, 1)
    )
    shapes = [tuple(m.shape[1:]) for m in backbone(torch.zeros(1, 3, 64, 96))]
    assert shapes == [(24, 16, 24), (48, 8, 12), (96, 4, 6), (192, 2, 3)]


def test_unknown_model_is_named():
    with pytest.raises(InputError, match="resnet19"):
        timm_model("resnet19", pretrained=False)


def test_missing_weights_are_an_error_that_names_them(tmp_path):
    with pytest.raises(ServiceError, match=r"resnet18\.no_such_weights"):
        timm_model("resnet18.no_such_weights", pretrained=True)
    with pytest.raises(ServiceError, match=r"absent\.pth"):
        start_weights(network_on(stock_backbone(tmp_path / "absent.pth")), PRETRAINED)
    with pytest.raises(InputError, match="names no pretrained weights"):
        start_weights(network_on(torch.nn.Conv2d(3, 3, 1)), PRETRAINED)


@pytest.mark.parametrize("config", [PRETRAINED, RANDOM])
def test_weights_are_loaded_and_frozen_only_when_pretrained(tmp_path, config):
    source = timm.create_model("test_resnet")
    save_file(source.state_dict(), tmp_path / "model.safetensors")
    description = {"architecture": "test_resnet", "pretrained_cfg": {"num_classes": 1000}}
    (tmp_path / "config.json").write_text(json.dumps(description))
    backbone = TimmBackbone(f"local-dir:{tmp_path}", frozen=["conv1.0"])
    start_weights(network_on(backbone), config)
    weight = backbone.encoder.conv1[0].weight
    assert torch.equal(weight, source.conv1[0].weight) == config["pretrained"]
    assert weight.requires_grad != config["pretrained"]


@pytest.mark.parametrize(("config", "gain"), [(PRETRAINED, 7), (RANDOM, 0)])
def test_a_stock_backbone_loads_its_checkpoint_only_when_pretrained(tmp_path, config, gain):
    torch.save({"gain": torch.tensor([7.0])}, tmp_path / "plain.pth")
    network = network_on(stock_backbone(tmp_path / "plain.pth"))
    start_weights(network, config)
    assert network.backbone.gain.item() == gain


def test_a_checkpoint_with_python_objects_is_refused(tmp_path):
    torch.save({"gain": torch.tensor([7.0]), "meta": Fraction(1, 2)}, tmp_path / "objects.pth")
    with pytest.raises(ServiceError, match="plain weights"):
        start_weights(network_on(stock_backbone(tmp_path / "objects.pth")), PRETRAINED)
