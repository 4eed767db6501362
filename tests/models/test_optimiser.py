from copy import deepcopy

import pytest
import torch
from torch import nn

from clinigate.models.device import place
from clinigate.models.optimiser import optimiser_of


@pytest.mark.parametrize(
    ("kind", "options"), [("AdamW", {}), ("SGD", {"momentum": 0.9}), ("RMSprop", {})]
)
def test_the_steps_are_those_of_the_plain_optimiser(kind, options):
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Conv2d(3, 4, (3, 5)), nn.Tanh(), nn.Conv2d(4, 2, 3))
    ours = place(deepcopy(plain))
    settings = {
        "optimizer": {"type": kind, "lr": 0.01, **options},
        "paramwise_cfg": {"custom_keys": {"0.": {"lr_mult": 0.1}}},
    }
    wrapper = optimiser_of({"optim_wrapper": settings, "bf16": False}, ours)
    groups = [{"params": plain[0].parameters(), "lr": 0.001}, {"params": plain[2].parameters()}]
    reference = getattr(torch.optim, kind)(groups, lr=0.01, **options)
    for images in torch.randn(4, 2, 3, 9, 9):
        wrapper.update_params(ours(images.to(ours[0].weight.device)).square().mean())
        reference.zero_grad()
        plain(images).square().mean().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict(), check_device=False)
    assert len(wrapper.optimizer.param_groups) == 2
