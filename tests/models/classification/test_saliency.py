from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from clinigate.models.classification.saliency import explain
from tests.models.classification.scenes import case, photo, squares, started


@pytest.fixture(scope="module")
def heats():
    config, setup = started(squares(), {"images": 2})
    spec = SimpleNamespace(config=config, threshold=0.5)
    return lambda one, members=1: explain(spec, [setup.network] * members, one).heats


@pytest.mark.parametrize("positive", [True, False])
@pytest.mark.parametrize(("top", "left"), [(4, 36), (36, 4)])
def test_heat_lies_on_the_finding_of_either_class(heats, positive, top, left):
    (heat,) = heats(case(photo(77, positive=positive, corner=(top, left)))).values()
    assert heat[top : top + 24, left : left + 24].mean() > 0.5
    assert heat[left : left + 24, top : top + 24].mean() < 0.2


def test_only_the_photos_that_were_used_get_a_map(heats):
    photos = [photo(n, positive=True, quality=n / 10) for n in (7, 8, 9)]
    assert set(heats(case(*photos))) == {"8.png", "9.png"}


def test_an_ensemble_of_copies_has_the_map_of_one(heats):
    one = case(photo(1, positive=True))
    np.testing.assert_allclose(heats(one, 3)["1.png"], heats(one)["1.png"], atol=1e-4)


def test_a_map_of_a_region_goes_back_where_it_was_cut_from(heats):
    small = photo(1, positive=True)
    margins = ((10, 30), (50, 5))
    region = np.pad(np.ones((64, 64), bool), margins)
    large = replace(small, pixels=np.pad(small.pixels, (*margins, (0, 0))), region=region)
    expected = np.pad(heats(case(small))["1.png"], margins)
    np.testing.assert_array_equal(heats(case(large))["1.png"], expected)
