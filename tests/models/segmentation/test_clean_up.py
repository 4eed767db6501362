import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from clinigate.models.segmentation.clean_up import erode_and_filter, largest, split

EIGHT = np.ones((3, 3))
masks = arrays(bool, (9, 11))


@given(masks)
def test_largest_part_agrees_with_scipy(mask):
    parts, count = ndimage.label(mask, EIGHT)
    areas = np.bincount(parts.ravel())[1:]
    tied = [n + 1 for n in range(count) if areas[n] == areas.max()]
    answers = [ndimage.binary_fill_holes(parts == n) for n in tied] or [mask]
    assert any(np.array_equal(largest(mask), answer) for answer in answers)


def test_the_papers_clean_up_gives_the_areas_worked_by_hand():
    # Three erosions and two dilations take 2 from a square's side, and remove those under 7.
    mask, region = np.zeros((40, 200), bool), np.ones((40, 200), bool)
    for left, side in [(2, 22), (30, 12), (50, 10), (70, 9), (90, 6), (110, 12), (170, 27)]:
        mask[5 : 5 + side, left : left + side] = True
    mask[8:10, 24:30] = True  # a bridge that the erosions cut
    region[:, 160:] = False
    # Left are 400, 100, 64, 49 and 100. The largest quarter is two, of mean 250; a fifth is 50.
    numbers = erode_and_filter(mask, region)
    assert np.bincount(numbers.ravel())[1:].tolist() == [400, 100, 64, 100]


def test_nothing_found_is_no_objects():
    empty = np.zeros((8, 8), bool)
    assert not (largest(empty).any() or erode_and_filter(empty, None).any())
    assert not split(empty, empty).any()


def test_touching_objects_are_split_between_their_cores(discs):
    mask = discs((20, 30, 9, 1), (35, 30, 9, 1), (70, 30, 4, 1)) > 0
    numbers = split(mask, discs((20, 30, 4, 1), (35, 30, 4, 1), (27, 30, 0, 1)) > 0)
    assert np.unique(numbers).tolist() == [0, 1, 2]
    assert set(numbers[:, :28][mask[:, :28]]) == {1}
    assert set(numbers[:, 28:50][mask[:, 28:50]]) == {2}


@given(masks, masks)
def test_split_numbers_without_gaps_and_keeps_every_part_that_has_a_core(mask, cores):
    numbers = split(mask, cores)
    assert np.array_equal(numbers > 0, ndimage.binary_propagation(mask & cores, EIGHT, mask))
    assert set(numbers[numbers > 0]) == set(range(1, numbers.max() + 1))
