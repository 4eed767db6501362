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


def below(names: Iterable[str], folders: Iterable[str]) -> list[str]:
    """The names at or below any of the paths, in which `*` stands for any one folder."""
    paths = [re.escape(tidy(folder)).replace(r"\*", "[^/]+") for folder in folders]
    pattern = re.compile("" if r"\." in paths else f"({'|'.join(paths)})(/|$)")
    return list(filter(pattern.match, names))


class Finder:
    def __init__(self, images: Iterable[str]) -> None:
        self.images = set(images)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_folder: dict[tuple[str, str], list[str]] = defaultdict(list)
        for image in sorted(self.images):
            self._by_stem[key := stem(image)].append(image)
            for folder in set(_folded(image).split("/")[:-1]):
                self._by_folder[key, folder].append(image)

    def listed(self, cell: str) -> list[str]:
        """The images that a table's cell can mean. Folders that it names must agree."""
        name = tidy(cell)
        if name in self.images:
            return [name]
        found = self._namesakes(stem(name), name)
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
        found = self._namesakes(key, name) or self._namesakes(MASK_ENDING.sub("", key), name)
        if len(found) < 2:
            return found
        parts = set(_folded(name).split("/"))
        shared = [len(parts.intersection(_folded(image).split("/"))) for image in found]
        most = max(shared)
        return [image for image, count in zip(found, shared, strict=True) if count == most]

    def _namesakes(self, key: str, name: str) -> list[str]:
        """Narrowed by the most telling folder, since every patient may have a `1.jpg`."""
        narrowed = (self._by_folder.get((key, part)) for part in _folded(name).split("/")[-2::-1])
        return min(filter(None, narrowed), key=len, default=self._by_stem.get(key, []))


def _same_end(folder: str, image: str) -> bool:
    actual = f"/{posixpath.dirname(_folded(image))}".rstrip("/")
    return actual.endswith(folder) or folder.endswith(actual)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
