from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torchvision.models import resnet18

from clinigate.errors import InputError
from clinigate.models.backbone import TimmBackbone
from clinigate.models.checkpoint import load_checkpoint


def network_on(backbone, classes):
    layers = {"backbone": backbone, "neck": nn.Linear(2, 2), "head": nn.Linear(2, classes)}
    return nn.ModuleDict(layers)


@pytest.fixture(scope="module")
def network():
    return network_on(TimmBackbone("resnet18", out_indices=(1,)), classes=1)


@pytest.mark.parametrize("name", ["start.pth", "start.safetensors"])
def test_a_stock_checkpoint_gives_all_but_the_layers_of_its_own_classes(network, tmp_path, name):
    stock = network_on(resnet18(), classes=80).state_dict()
    stock = {key: value for key, value in stock.items() if "layer4" not in key}
    if name.endswith(".pth"):
        torch.save({"meta": {"epoch": 12}, "state_dict": stock}, tmp_path / name)
    else:
        save_file(stock, tmp_path / name)
    head = network["head"].weight.clone()
    load_checkpoint(network, tmp_path / name)
    assert torch.equal(network["backbone"].encoder.conv1.weight, stock["backbone.conv1.weight"])
    assert torch.equal(network["neck"].weight, stock["neck.weight"])
    assert torch.equal(network["head"].weight, head)


def test_a_checkpoint_of_another_backbone_is_refused(network, tmp_path):
    torch.save(network_on(nn.Linear(2, 2), classes=1).state_dict(), tmp_path / "other.pth")
    with pytest.raises(InputError, match=r"backbone\.conv1\.weight"):
        load_checkpoint(network, tmp_path / "other.pth")


def test_a_checkpoint_that_holds_python_objects_is_refused(network, tmp_path):
    torch.save({"state_dict": network.state_dict(), "meta": Path()}, tmp_path / "objects.pth")
    with pytest.raises(InputError, match="plain weights"):
        load_checkpoint(network, tmp_path / "objects.pth")


@pytest.mark.parametrize("name", ["a.pth", "a.safetensors"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"hello", b"PK\x03\x04cut"])
def test_a_failed_download_is_named(network, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        load_checkpoint(network, tmp_path / name)
