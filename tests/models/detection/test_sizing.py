import numpy as np
import pytest

from clinigate.errors import InputError
from clinigate.models.detection import configure
from clinigate.models.recipe import read_recipe


@pytest.fixture(scope="module")
def detector(recipes):
    return read_recipe(recipes / "detector.py", {})


@pytest.mark.parametrize(
    ("object_side", "longest_side", "crop"), [(10, 640, 128), (1, 1216, 128), (200, 192, 256)]
)
def test_the_input_is_sized_so_that_small_objects_can_be_seen(
    detector, spots, training_data, object_side, longest_side, crop
):
    data = training_data(spots([[(0, 0, object_side, object_side)]], size=(400, 300)))
    config = configure(detector, data)
    assert config["view"]["longest_side"] == longest_side
    assert config["train_dataloader"]["dataset"]["pipeline"][0]["crop"] == crop


def test_objects_are_measured_against_the_region(detector, spots, training_data):
    region = np.zeros((300, 400), bool)
    region[:100, :200] = True
    data = training_data(spots([[(0, 0, 10, 10)]], size=(400, 300)), region)
    assert configure(detector, data)["view"]["longest_side"] == 320


def test_no_cap_of_faster_rcnn_is_near_the_number_of_objects(recipes, spots, training_data):
    recipe = read_recipe(recipes / "paper/faster_rcnn.py", {})
    model = configure(recipe, training_data(spots([[(0, 0, 2, 2)] * 700])))["model"]
    proposals = [model["train_cfg"]["rpn_proposal"], model["test_cfg"]["rpn"]]
    assert [(one["nms_pre"], one["max_per_img"]) for one in proposals] == [(5600, 2800)] * 2
    assert model["test_cfg"]["rcnn"]["max_per_img"] == 2800
    assert model["roi_head"]["bbox_head"]["num_classes"] == 1


def test_data_without_any_object_is_refused(detector, spots, training_data):
    with pytest.raises(InputError, match="No training image has an object"):
        configure(detector, training_data(spots([[], []])))


def test_outlines_are_not_learnt_from_boxes(recipes, spots, training_data):
    recipe = read_recipe(recipes / "organs.py", {})
    with pytest.raises(InputError, match="has only boxes"):
        configure(recipe, training_data(spots([[(0, 0, 9, 9)]])))


def test_a_faulty_view_is_named(detector, spots, training_data):
    with pytest.raises(InputError, match="longest_side"):
        configure(detector | {"view": {"longest_side": 0}}, training_data(spots([[(0, 0, 9, 9)]])))
