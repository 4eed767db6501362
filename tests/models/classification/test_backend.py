from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch.nn import functional

from clinigate.errors import InputError
from clinigate.models import classification
from clinigate.models.classification.dataset import noisy
from clinigate.models.classification.design import Architecture, design_of
from clinigate.models.classification.encoder import Encoder, find_taps
from clinigate.models.classification.inputs import choose_photos
from tests.models.classification.scenes import (
    case,
    photo,
    scores,
    squares,
    started,
    training_data,
)


@pytest.fixture(scope="module", params=["mean", "concat"])
def multi(request):
    config, setup = started(squares(), {"images": 3, "pooling": request.param})
    return config, [setup.network]


def visits(count=32):
    """A third of the positive visits show only in the tongue, and a third only in the X-ray."""
    shown = [(0, 0), (1, 0), (0, 0), (0, 1), (0, 0), (1, 1)]
    cases = [
        case(
            photo(2 * n, positive=shown[n % 6][0], modality="tongue"),
            photo(2 * n + 1, positive=shown[n % 6][1], modality="xray"),
        )
        for n in range(count)
    ]
    return cases, [n % 2 for n in range(count)]


def test_the_fitted_head_tells_new_cases_apart(multi):
    negative, positive = scores(*multi, *(case(photo(99, positive=p)) for p in (False, True)))
    assert negative[1] < 0.3 < 0.7 < positive[1]


@settings(max_examples=6)
@given(order=st.integers(1, 5).flatmap(lambda count: st.permutations(range(count))))
def test_names_and_order_of_files_do_not_matter(multi, order):
    photos = [photo(50 + n, positive=n % 2) for n in range(len(order))]
    shuffled = [replace(photos[n], id=f"other-{at}.png") for at, n in enumerate(order)]
    first, second = scores(*multi, case(*photos), case(*shuffled))
    np.testing.assert_array_equal(first, second)


def test_batch_neighbours_do_not_matter(multi):
    cases = [case(*(photo(10 * n + k) for k in range(1 + n % 3))) for n in range(7)]
    alone = [scores(*multi, one)[0] for one in cases]
    np.testing.assert_array_equal(scores(*multi, *cases), alone)


def test_the_best_distinct_photos_are_used(multi):
    photos = [photo(n, quality=q) for n, q in enumerate([0.6, 0.9, 0.7, 0.8])]
    (chosen,) = choose_photos(case(*photos, photos[1]), design_of(multi[0]))
    assert [each.quality for each in chosen] == [0.9, 0.8, 0.7]


def test_pooling_keeps_cases_of_different_sizes_apart(multi):
    stream = multi[1][0].streams[0]
    pooled = stream.pool(torch.tensor([[1.0], [2], [4], [8], [16], [6]]), torch.tensor([1, 2, 3]))
    expected = [[1, 1, 1], [2, 4, 2], [8, 16, 6]] if stream.slots else [[1], [3], [10]]
    assert pooled.tolist() == expected


def test_an_ensemble_averages_probabilities(multi):
    config, (fitted,) = multi
    other, one = classification.build(config).eval(), case(photo(1, positive=True))
    singly = [scores(config, [network], one)[0] for network in (fitted, other)]
    np.testing.assert_allclose(scores(config, [fitted, other], one)[0], np.mean(singly, axis=0))


def test_only_the_box_around_an_upstream_region_is_seen(multi):
    region = np.zeros((64, 64), bool)
    region[30:, 30:] = True
    red, blue = (case(photo(1, positive=p, region=region)) for p in (True, False))
    np.testing.assert_array_equal(*scores(*multi, red, blue))


@pytest.mark.parametrize("fusion", ["concat", "add", "gate"])
def test_fusion_finds_a_signal_that_is_split_between_modalities(fusion):
    cases, labels = visits(48)
    model = {"fusion": fusion, "width": 16, "hidden": [16], "size": 32}
    config, setup = started(training_data(cases[:36], labels[:36]), model)
    assert np.argmax(scores(config, [setup.network], *cases[36:]), axis=1).tolist() == labels[36:]


def test_a_missing_modality_gets_no_answer_and_is_not_trained_on():
    cases, labels = visits(8)
    cases[0] = case(cases[0].photos[0])
    config, setup = started(training_data(cases, labels), {"fusion": "concat", "size": 32})
    respelt = case(*(replace(p, modality=p.modality.upper()) for p in cases[1].photos))
    lacking, whole = classification.predict(config, [setup.network], [cases[0], respelt], 0.5)
    assert (lacking.scores, lacking.no_answer, whole.no_answer) == (None, "no xray image", None)
    assert len(setup.dataset) == 7


def test_unknown_auxiliary_values_add_nothing_to_the_loss():
    ages = [10.0, np.nan, 30.0, np.nan]
    _, setup = started(squares(4, age=ages), auxiliary={"age": 0.5})
    batch = setup.collate([setup.dataset[n] for n in range(4)])
    outputs = setup.network(batch["images"], batch["counts"])
    losses = setup.network(**batch, mode="loss")
    standardised = torch.tensor([-1, 1]) / 2**0.5
    squared = (outputs[::2, 2] - standardised).square().sum() / 4
    assert losses["loss_auxiliary"].item() == pytest.approx(0.5 * squared.item(), rel=1e-4)
    binary = functional.binary_cross_entropy_with_logits(
        outputs[:, 1] - outputs[:, 0], batch["labels"].float()
    )
    assert losses["loss_class"].item() == pytest.approx(binary.item(), rel=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_label_noise_moves_the_stated_share_to_other_classes(multi, classes):
    config = multi[0] | {"label_noise": 0.1, "fitted": multi[0]["fitted"] | {"classes": classes}}
    design = design_of(config)
    counts = np.bincount([noisy(0, f"{n:x}", design) for n in range(3000)]) / 3000
    assert counts == pytest.approx([0.9, *[0.1 / (classes - 1)] * (classes - 1)], abs=0.02)


def test_loaded_encoders_train_only_at_their_end(tmp_path):
    _, first = started(squares(4))
    weights = {k: v.contiguous() + 1 for k, v in first.network.state_dict().items()}
    save_file(weights, file := tmp_path / "member-0.safetensors")
    _, second = started(squares(4), load_from=str(file))
    parameters = dict(second.network.streams[0].encoder.named_parameters())
    assert all(torch.equal(v, weights[f"streams.0.encoder.{k}"]) for k, v in parameters.items())
    trained = [parameter.requires_grad for parameter in parameters.values()]
    assert trained == sorted(trained) and 0.1 < np.mean(trained) < 0.3
    assert all(parameter.requires_grad for parameter in first.network.parameters())
    with pytest.raises(InputError, match="same encoder"):
        started(squares(4), {"encoder": "test_convnext"}, load_from=str(file))


@pytest.mark.parametrize(
    ("name", "sides"),
    [
        ("test_vit", [4, 4]),
        ("test_mambaout", [4, 2]),  # channels last
        ("test_efficientnet", [4, 2]),
        ("alexnet", [1]),
        pytest.param("googlenet", [2], marks=pytest.mark.slow),
    ],
)
def test_every_kind_of_encoder_gives_maps_with_channels_first(name, sides):
    taps = find_taps(Architecture(encoder=name, size=64, stages=2))
    maps = Encoder(name, taps).eval()(torch.zeros(1, 3, 64, 64))
    assert [each.shape[2:] for each in maps] == [(side, side) for side in sides]
    assert sum(each.shape[1] for each in maps) == taps.channels


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        ({"encoder": "resnet19"}, {}, "no model called 'resnet19'"),
        ({"encoder": "alexnet", "size": 32}, {}, "cannot take a size of 32"),
        ({"fusion": "concat"}, {}, "two modalities"),
        ({"fusion": "product"}, {}, "model.fusion"),
        ({}, {"auxiliary": {"weight": 1}}, "weight"),
        ({}, {"auxiliary": {"label": 1}}, "column of numbers"),
        ({}, {"label_noise": 10}, "label_noise"),
    ],
)
def test_a_recipe_that_does_not_fit_is_refused_by_name(model, keys, message):
    with pytest.raises(InputError, match=message):
        started(squares(4), model, **keys)


def test_one_class_cannot_be_trained_on():
    with pytest.raises(InputError, match="do not show two values"):
        started(training_data([case(photo(1)), case(photo(2))], [1, 1]))


def test_the_middle_of_a_map_is_averaged_beside_the_whole():
    (stream,) = started(squares(), {"middle": True})[1].network.streams
    maps = functional.pad(torch.ones(1, 1, 4, 4), (2, 2, 2, 2))
    assert stream.shrink(maps).flatten().tolist() == [0.25, 1]
