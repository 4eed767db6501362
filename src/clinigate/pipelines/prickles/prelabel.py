"""LabelMe files of candidate prickles, for people to correct. Their work is never overwritten."""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image
from rich.progress import track
from ruamel.yaml import YAML

from clinigate.console import err
from clinigate.data_contracts.formats import read_labelled
from clinigate.data_contracts.images import find_images, read_image
from clinigate.errors import InputError
from clinigate.pipelines.prickles import blobs
from clinigate.pipelines.prickles.blobs import PrelabelSettings
from clinigate.settings import load
from clinigate.storage import private_folder, replacing, value_digest, write_text

SETTINGS_FILE = "prelabel.yaml"
_LABELME_OPENS = (".jpg", ".jpeg", ".png", ".bmp")

FindTongue = Callable[[str, np.ndarray], np.ndarray]  # a photo's name and pixels, to its mask


@dataclass
class Outcome:
    written: dict[str, int] = field(default_factory=dict)  # the candidates in each photo
    kept: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # with the reason


def photo_names(folder: Path, *others: Path) -> list[str]:
    """The photos below `folder`, less those in any of `others` that lie within it."""
    top = folder.resolve()
    nested = [other.resolve() for other in others if top in other.resolve().parents]
    files = [f for f in find_images(top) if not any(other in f.parents for other in nested)]
    return [file.relative_to(top).as_posix() for file in files]


def prelabel(
    photos: Path, names: list[str], out: Path, find_tongue: FindTongue, *, redo_drafts: bool = False
) -> Outcome:
    """Put each photo into `out` with a LabelMe file, unless it has one."""
    private_folder(out)
    settings, outcome = _settings(out), Outcome()
    owners: dict[str, str] = {}
    for name in track(names, "Pre-labelling", console=err, transient=True):
        labels = (out / name).with_suffix(".json")
        try:
            if (owner := owners.setdefault(str(labels).casefold(), name)) != name:
                raise InputError(f"it would share {labels.name} with {owner}. Rename one.")
            copy, content = _copy(photos / name, out / name)
            if labels.exists() and not (redo_drafts and _untouched(labels)):
                outcome.kept.append(name)
                continue
            pixels = read_image(content)
            boxes = blobs.detect(
                blobs.patches(pixels, find_tongue(name, pixels), settings), settings
            )
        except InputError as error:
            outcome.skipped[name] = str(error)
            continue
        if not copy.exists():
            with replacing(copy) as scratch:
                scratch.write_bytes(content)
        height, width = pixels.shape[:2]
        write_text(labels, _labelme(copy.name, height, width, boxes.round(2).tolist()))
        outcome.written[name] = len(boxes)
    if outcome.written and not (out / SETTINGS_FILE).exists():
        _save(settings, out)
    return outcome


def tune(out: Path, find_tongue: FindTongue) -> str:
    """Search for the settings that best give the corrected files in `out`, and save them."""
    labelled = {name: (out / name).with_suffix(".json") for name in photo_names(out)}
    corrected = [name for name, file in labelled.items() if file.exists() and not _untouched(file)]
    if not corrected:
        raise InputError(
            f"{out} has no corrected file to search with. Run without --search, correct a few "
            "files in LabelMe (or tick `checked`), and then search."
        )
    start, examples = _settings(out), []
    for name in corrected[:: -(-len(corrected) // blobs.SEARCH_PHOTOS)]:
        pixels = read_image(out / name)
        (image,) = read_labelled("labelme", labelled[name])
        boxes = np.reshape([shape.box for shape in image.shapes], (-1, 4))
        examples.append((blobs.patches(pixels, find_tongue(name, pixels), start), boxes))
    tuned = blobs.search(examples, start)
    _save(tuned, out)
    before, after = (blobs.precision_recall(examples, settings) for settings in (start, tuned))
    return (
        f"On the {len(examples)} corrected photos searched, precision went from {before[0]:.2f} "
        f"to {after[0]:.2f} and recall from {before[1]:.2f} to {after[1]:.2f}."
    )


def _settings(out: Path) -> PrelabelSettings:
    file = out / SETTINGS_FILE
    return load(PrelabelSettings, file) if file.exists() else PrelabelSettings()


def _save(settings: PrelabelSettings, out: Path) -> None:
    yaml = YAML()
    yaml.default_flow_style = None
    with replacing(out / SETTINGS_FILE) as scratch:
        yaml.dump(settings.model_dump(mode="json"), scratch)


def _copy(photo: Path, copy: Path) -> tuple[Path, bytes]:
    """Where the photo goes and what it holds, in a format that LabelMe opens."""
    if photo.suffix.lower() in _LABELME_OPENS:
        content = photo.read_bytes()
    else:
        buffer = io.BytesIO()
        Image.fromarray(read_image(photo)).save(buffer, "PNG", compress_level=1)
        copy, content = copy.with_suffix(".png"), buffer.getvalue()
    if copy.exists() and copy.read_bytes() != content:
        raise InputError(f"{copy} is another photo of the same name. Rename this one.")
    return copy, content


def _labelme(photo: str, height: int, width: int, boxes: list[list[float]]) -> str:
    shapes = [
        {
            "label": "prickle",
            "points": np.reshape(box, (2, 2)).clip(0, (width, height)).tolist(),
            "group_id": None,
            "description": "",
            "shape_type": "rectangle",
            "flags": {},
            "mask": None,
        }
        for box in boxes
    ]
    document = {
        "version": "5.5.0",
        "flags": {"checked": False},
        "shapes": shapes,
        "imagePath": photo,
        "imageData": None,
        "imageHeight": height,
        "imageWidth": width,
        "prelabel": value_digest(shapes),
    }
    return json.dumps(document)


def _untouched(file: Path) -> bool:
    """Whether the file is, byte for byte, a draft as it was written here."""
    try:
        found = json.loads(file.read_bytes())
        boxes = [shape["points"] for shape in found["shapes"]]
        text = _labelme(found["imagePath"], found["imageHeight"], found["imageWidth"], boxes)
    except (ValueError, LookupError, TypeError):
        return False
    return file.read_bytes() == text.encode()
