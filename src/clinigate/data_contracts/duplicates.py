"""Finding the copies among many photos."""

from clinigate.data_contracts.scan import Scanner


def copy_pairs(keys: list[str], scanner: Scanner) -> list[tuple[str, str]]:
    return []
