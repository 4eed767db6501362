"""The published settings. tests/pipelines/test_classification_studies.py trains the recipes."""

import pytest
from torch import nn

from clinigate.models import classification
from clinigate.models.classification.design import recipe_of
from clinigate.models.recipe import read_recipe, schedule_of
from tests.models.classification.scenes import RECIPES, case, photo, training_data


def paper(name):
    return read_recipe(RECIPES / "paper" / f"{name}.py", {})


def test_the_pharynx_recipes_have_the_papers_settings():
    recipe = paper("multi_image")
    stated = {"encoder": "convnext_base.fb_in1k", "size": 384, "images": 3, "pooling": "concat"}
    assert stated.items() <= recipe["model"].items()
    assert recipe["model"]["hidden"] and list(recipe["auxiliary"]) == ["age"]
    assert paper("quality_screen")["model"]["encoder"].startswith("mobilenetv2")


@pytest.mark.parametrize(
    ("name", "layers"),
    [
        ("single_modality", [(9216, 64), (64, 2)]),
        ("fusion", [(9216, 64), (9216, 64), (128, 64), (64, 2)]),
    ],
)
def test_the_fusion_recipes_have_the_papers_layers_and_schedule(name, layers):
    visit = case(photo(1, modality="ct"), photo(2, modality="tongue"))
    config = classification.configure(paper(name), training_data([visit], [1]))
    modules = list(classification.build(config).modules())
    assert [(m.in_features, m.out_features) for m in modules if isinstance(m, nn.Linear)] == layers
    assert sum(isinstance(m, nn.Conv2d) for m in modules) == 5 * len(config["fitted"]["modalities"])

    schedule = schedule_of(config, samples=3 * 32)
    (decay,) = schedule.schedulers
    assert (schedule.steps, decay["step_size"], decay["gamma"]) == (3 * 40, 3 * 10, 0.1)
    assert config["optim_wrapper"]["optimizer"]["type"] == "Adam"


@pytest.mark.parametrize("name", ["classifier", "quality_screen", "multi_image", "fusion"])
def test_a_light_recipe_fits_its_head_and_validates_it_before_fine_tuning(name):
    recipe = read_recipe(RECIPES / f"{name}.py", {})
    assert recipe_of(recipe).head_penalty
    assert schedule_of(recipe, samples=160).validate_at >= {0}
