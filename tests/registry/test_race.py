import pytest

from tests.registry.race import race


@pytest.mark.slow
def test_racing_promotions_leave_one_winner_a_round(tmp_path):
    race(tmp_path, "raced")
