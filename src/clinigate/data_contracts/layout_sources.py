"""Finding a folder's annotations: which pictures are masks, and which files hold shapes."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from clinigate.data_contracts.contract import Source
from clinigate.data_contracts.formats import SUFFIXES, format_of, read_labelled
from clinigate.data_contracts.masks import distinct, read_values
from clinigate.data_contracts.names import MASK_ENDING, Finder, below, stem
from clinigate.data_contracts.rows import picture_files
from clinigate.data_contracts.tables import header
from clinigate.errors import InputError

_MASK_FOLDER = re.compile(
    r"mask|ground.?truth|segment|annotation|instance|(^|[\W_])(labels?|gt|segs?|truth)($|[\W_])",
    re.IGNORECASE,
)
_INSTANCE_FOLDER = re.compile("instance|object", re.IGNORECASE)
_MOST_UNNAMED = 50  # folders whose pictures are opened to tell whether they are masks
_MOST_CLASSES = 12  # masks with more values number their objects


@dataclass(frozen=True)
class Found:
    name: str
    entry: dict[str, Any]  # of the contract
    images: set[str]  # that it annotates
    classes: frozenset[str] = frozenset()


def mask_folders(root: Path, pictures: list[str]) -> list[Found]:
    """Masks are pictures named after other pictures, with a telling name or flat content."""
    folders = _by_folder(pictures)
    found = {f: beside for f, names in folders.items() if (beside := _beside(root, f, names))}
    places = Counter(map(stem, pictures))
    echoes = [
        folder
        for folder, names in folders.items()
        if folder not in found and np.mean([_has_namesake(name, places) for name in names]) >= 0.5
    ]
    chosen = _likelier({folder: len(_MASK_FOLDER.findall(folder)) for folder in echoes}, folders)
    if not chosen and len(echoes) <= _MOST_UNNAMED:
        chosen = _likelier({f: _is_flat(_sample(root, folders[f])) for f in echoes}, folders)
    finder = Finder(name for f, names in folders.items() if f not in chosen for name in names)
    for folder in sorted(chosen):
        if images := {image for name in folders[folder] for image in finder.annotated(name)}:
            entry = {"format": "masks", "path": [folder]}
            found[folder] = Found(header(posixpath.basename(folder)), entry, images)
    merged = _merged(list(found.values()), [folder for folder in folders if folder not in found])
    for source in merged:
        masks = _sample(root, picture_files(Source(**source.entry), pictures))
        most = max((len(distinct(mask)) for mask in masks), default=0)
        if most > (1 if _INSTANCE_FOLDER.search(source.entry["path"][0]) else _MOST_CLASSES):
            source.entry["format"] = "instances"
    if len(merged) == 1:
        name = "mask" if merged[0].entry["format"] == "masks" else "objects"
        return [Found(name, merged[0].entry, merged[0].images)]
    return merged


def annotation_files(root: Path, files: list[str], photos: list[str]) -> list[Found]:
    finder, found = Finder(photos), []
    for suffix in dict.fromkeys(SUFFIXES.values()):
        for folder, names in _by_folder([f for f in files if f.lower().endswith(suffix)]).items():
            own = {name: finder.annotated(name.rpartition(".")[0]) for name in names}
            images = {image for each in own.values() for image in each}
            forms = (format_of(root / name) for name in names if own[name])
            if form := next((f for f in forms if f in ("voc", "labelme", "yolo")), None):
                found.append(Found("objects", {"format": form, "path": [folder]}, images))
                continue
            for name in names[:20]:
                if (form := format_of(root / name)) in ("coco", "cvat"):
                    found.append(_whole_file(root, name, str(form), finder))
    merged = _merged([source for source in found if source.images], [])
    return [Found("objects", s.entry, s.images) for s in merged] if len(merged) == 1 else merged


def _whole_file(root: Path, file: str, form: str, finder: Finder) -> Found:
    labelled = read_labelled(form, root / file)
    folder = posixpath.dirname(file) or "."
    images = {image for each in labelled for image in finder.annotated(f"{folder}/{each.name}")}
    classes = frozenset(shape.label for each in labelled for shape in each.shapes)
    return Found(header(Path(file).stem), {"format": form, "path": [file]}, images, classes)


def _by_folder(files: list[str]) -> dict[str, list[str]]:
    folders = defaultdict(list)
    for name in files:
        folders[posixpath.dirname(name) or "."].append(name)
    return folders


def _has_namesake(name: str, places: Counter[str]) -> bool:
    key = stem(name)
    return places[key] > 1 or (
        MASK_ENDING.sub("", key) != key and MASK_ENDING.sub("", key) in places
    )


def _likelier(signs: Mapping[str, int], folders: dict[str, list[str]]) -> set[str]:
    """The folders with more signs of holding masks than the folder with the fewest."""
    fewest = min((signs.get(folder, 0) for folder in folders), default=0)
    return {folder for folder, count in signs.items() if count > fewest}


def _beside(root: Path, folder: str, names: list[str]) -> Found | None:
    """Masks that lie among their photos, as `1_mask.png`, or as `1.png` beside `1.jpg`."""
    stems = Counter(map(stem, names))
    endings = defaultdict(list)
    for name in names:
        ending = MASK_ENDING.search(stem(name))
        if ending and stem(name)[: ending.start()] in stems:
            endings[ending[0]].append(name)
        elif stems[stem(name)] > 1 and name.lower().endswith(".png"):
            endings[".png"].append(name)
    suffix, masks = max(endings.items(), key=lambda item: len(item[1]), default=("", []))
    if len(masks) < len(names) / 4 or (suffix == ".png" and not _is_flat(_sample(root, masks))):
        return None
    entry = {"format": "masks", "path": [folder], "suffix": suffix}
    return Found("mask", entry, set(names) - set(masks))


def _sample(root: Path, names: list[str]) -> list[np.ndarray]:
    masks = []
    for name in names[:: max(1, len(names) // 5)][:5]:
        try:
            masks.append(read_values(root / name))
        except InputError:
            continue  # the check will report it
    return masks


def _is_flat(masks: list[np.ndarray]) -> bool:
    return len(masks) > 0 and all((mask[1:] == mask[:-1]).mean() > 0.85 for mask in masks)


def _merged(sources: list[Found], other_folders: list[str]) -> list[Found]:
    """Join the parts of one annotation, such as its `train` and `test` folders."""
    merged: list[Found] = []
    for source in sources:
        for whole in merged:
            alike = all(whole.entry.get(k) == source.entry.get(k) for k in ("format", "suffix"))
            related = not (whole.classes and source.classes) or whole.classes & source.classes
            if alike and related and whole.images.isdisjoint(source.images):
                whole.entry["path"] += source.entry["path"]
                whole.images.update(source.images)
                break
        else:
            merged.append(source)
    for whole in merged:
        parts = [path.split("/") for path in whole.entry["path"]]
        if len(parts) > 3 and len(set(map(len, parts))) == 1:
            levels = zip(*parts, strict=True)
            pattern = "/".join(names[0] if len(set(names)) == 1 else "*" for names in levels)
            rivals = [
                path for other in merged if other is not whole for path in other.entry["path"]
            ]
            if not below([*other_folders, *rivals], [pattern]):
                whole.entry["path"] = [pattern]
    return merged
