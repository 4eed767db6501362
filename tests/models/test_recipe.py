import pytest
from hypothesis import given
from hypothesis import strategies as st

from clinigate.errors import InputError
from clinigate.evaluation.policy import Policy
from clinigate.models.recipe import read_recipe, schedule_of
from clinigate.pipelines.project import Project
from tests.projects import REPOSITORY

RECIPE = REPOSITORY / "models" / "segmenter.py"
BY_EPOCH = {
    "train_cfg": {"max_epochs": 10, "val_interval": 5},
    "train_dataloader": {"batch_size": 4},
    "param_scheduler": [
        {"type": "LinearLR", "by_epoch": False, "end": 20},
        {"type": "MultiStepLR", "milestones": [6, 9]},
    ],
}


def test_hyper_parameters_are_laid_over_the_recipe():
    hyper = {"learning_rate": 0.5, "batch_size": 3, "model": {"backbone": {"model_name": "x"}}}
    recipe = read_recipe(RECIPE, hyper)
    assert recipe["optim_wrapper"]["optimizer"]["lr"] == 0.5
    assert recipe["train_dataloader"]["batch_size"] == 3
    assert recipe["model"]["backbone"]["model_name"] == "x"
    assert recipe["model"]["backbone"]["type"] == "TimmBackbone"


@pytest.mark.parametrize(
    ("hyper", "message"),
    [
        ({"stpes": 5}, "hyper.stpes"),
        ({"model": {"x": 1}}, "hyper.model.x"),
        ({"steps": 0}, "steps"),
    ],
)
def test_a_mistyped_hyper_parameter_is_refused(hyper, message):
    with pytest.raises(InputError, match=message):
        read_recipe(RECIPE, hyper)


def test_epochs_become_steps():
    schedule = schedule_of(BY_EPOCH, samples=38)
    assert (schedule.steps, schedule.validate_at) == (100, {50, 100})
    assert schedule.schedulers[0]["end"] == 20
    assert schedule.schedulers[1]["milestones"] == [60, 90]


def test_a_shorter_run_keeps_the_schedule_s_shape():
    schedule = schedule_of(BY_EPOCH | {"steps": 50}, samples=38)
    assert schedule.validate_at == {25, 50}
    assert schedule.schedulers[0]["end"] == 10
    assert schedule.schedulers[1]["milestones"] == [30, 45]


@given(steps=st.integers(1, 5000), samples=st.integers(1, 5000))
def test_the_last_step_is_always_validated_and_no_scheduler_is_empty(steps, samples):
    schedule = schedule_of(BY_EPOCH | {"steps": steps}, samples=samples)
    assert max(schedule.validate_at) == steps
    assert all(one["end"] >= one["begin"] + 2 for one in schedule.schedulers)


@pytest.mark.parametrize("model", Project.open(REPOSITORY).models.values(), ids=lambda m: m.name)
def test_every_model_of_the_demo_and_its_studies_fits_its_recipe_and_has_a_policy(model):
    assert read_recipe(REPOSITORY / model.entry.recipe, model.entry.hyper)["steps"] > 0
    assert Policy.read(model.policy).rules
