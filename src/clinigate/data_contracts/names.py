"""Finding the image that a table's cell or an annotation's name stands for."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from clinigate.data_contracts.images import is_image

MASK_ENDING = re.compile(
    r"[_\-. ](masks?|seg|segmentation|gt|labels?|anno|instances?)$", re.IGNORECASE
)


def tidy(name: str) -> str:
    """A POSIX path, however it was typed."""
    return posixpath.normpath(name.replace("\\", "/"))


def stem(name: str) -> str:
    """The file's name without an image suffix, the same whichever system wrote it."""
    base = _folded(name.rpartition("/")[2])
    return base.rpartition(".")[0] if is_image(base) else base


def below(name: str, folders: Iterable[str]) -> bool:
    return any(f == "." or name == f or name.startswith(f"{f}/") for f in map(tidy, folders))


class Finder:
    def __init__(self, images: Iterable[str]) -> None:
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for image in images:
            self._by_stem[stem(image)].append(image)

    def listed(self, cell: str) -> list[str]:
        """The images that a table's cell can mean. Folders that it names must agree."""
        name = tidy(cell)
        found = self._by_stem.get(stem(name), [])
        if name in found:
            return [name]
        wanted = _folded(name if is_image(name) else f"{name}.")
        if is_image(name):
            found = [image for image in found if _folded(image).endswith(wanted[-4:])]
        folder = f"/{posixpath.dirname(wanted)}".rstrip("/")
        agreeing = [image for image in found if _same_end(folder, image)]
        from_elsewhere = re.match(r"/|\w:/", name)
        return agreeing or (found if from_elsewhere else [])

    def annotated(self, name: str) -> list[str]:
        """The images that an annotation can be for: of its name, in the folders most like its."""
        name = tidy(name)
        key = stem(name)
        found = self._by_stem.get(key) or self._by_stem.get(MASK_ENDING.sub("", key), [])
        if len(found) < 2:
            return found
        parts = set(_folded(name).split("/"))
        shared = [len(parts.intersection(_folded(image).split("/"))) for image in found]
        most = max(shared)
        return [image for image, count in zip(found, shared, strict=True) if count == most]


def _same_end(folder: str, image: str) -> bool:
    actual = f"/{posixpath.dirname(_folded(image))}".rstrip("/")
    return actual.endswith(folder) or folder.endswith(actual)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
