"""COCO, Pascal VOC, LabelMe, YOLO and CVAT files, read into one form."""

import base64
import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np
from PIL import Image

from clinigate.data_contracts.images import find_files
from clinigate.data_contracts.masks import Rle, encode_rle
from clinigate.errors import InputError
from clinigate.settings import read_yaml
from clinigate.storage import value_digest

SUFFIXES = {"coco": ".json", "labelme": ".json", "voc": ".xml", "cvat": ".xml", "yolo": ".txt"}
_NOT_OBJECTS = ("__ignore__", "_background_")
_YOLO_NAMES = ("obj.names", "classes.txt", "classes.names", "data.yaml", "dataset.yaml")
_YOLO_LINE = re.compile(rb"\s*\d+(\s+[-+.,\deE]+){4,}\s*")
_MALFORMED = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    SyntaxError,
    OSError,
)

Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Shape:
    label: str
    box: Box  # x1, y1, x2, y2, with the corners in order
    outline: Rle | list[list[float]] | None = None  # as COCO's `segmentation`
    crowd: bool = False


@dataclass(frozen=True)
class LabelledImage:
    name: str  # as the file gives it; for a file of one image, that file's name without its suffix
    shapes: list[Shape] = field(default_factory=list)
    size: tuple[int, int] | None = None  # width and height, if stated; YOLO's unit square is (1, 1)
    draft: bool = False  # a model's pre-label


def read_labelled(form: str, path: Path, classes: Sequence[str] = ()) -> list[LabelledImage]:
    """The images of one file, or of a folder of files. YOLO's numbers index `classes`."""
    if form == "yolo":
        classes = classes or yolo_names(path)
    if path.is_dir():
        files = files_of(form, find_files(path))
        return [image for name in files for image in read_labelled(form, path / name, classes)]
    with _explained(form, path):
        return [_yolo(path, classes)] if form == "yolo" else _READERS[form](path)


def files_of(form: str, names: list[str]) -> list[str]:
    return [
        name
        for name in names
        if name.lower().endswith(SUFFIXES[form]) and name.rpartition("/")[2] not in _YOLO_NAMES
    ]


def format_of(path: Path) -> str | None:
    """The format of an annotation file, or None if it is some other file."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES.values():
        return None
    content = path.read_bytes()
    if suffix == ".json":
        if b'"shapes"' in content and b'"imagePath"' in content:
            return "labelme"
        return "coco" if b'"images"' in content and b'"file_name"' in content else None
    if suffix == ".xml":
        root = re.search(rb"<annotation(s?)[\s>]", content[:2000])
        return None if not root else "cvat" if root[1] else "voc"
    first = content.removeprefix(b"\xef\xbb\xbf").strip().partition(b"\n")[0]
    return "yolo" if _YOLO_LINE.fullmatch(first) else None


def yolo_names(path: Path) -> list[str]:
    """The class names from the list that lies with YOLO labels, or in a folder just above."""
    for folder in (path, *path.resolve().parents[:4]):
        for file in (folder / name for name in _YOLO_NAMES if (folder / name).is_file()):
            with _explained("yolo", file):
                if file.suffix != ".yaml":
                    return [n.strip() for n in file.read_text("utf-8-sig").strip().splitlines()]
                names = read_yaml(file)["names"]
                return [str(names[index]) for index in range(len(names))]
    return []


def coco_id(value: object) -> str:
    """`7`, `7.0` and `"7"` are one id: pandas and MATLAB write whole numbers with a point."""
    return str(value).removesuffix(".0")


def is_draft(document: dict[str, Any]) -> bool:
    """Whether a LabelMe file is a pre-label that nobody has corrected or ticked as checked."""
    checked = (document.get("flags") or {}).get("checked")
    return not checked and document.get("prelabel") == value_digest(document["shapes"])


@contextmanager
def _explained(form: str, path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _MALFORMED as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a valid {form} file: {cause}.") from error


def _shape(label: Any, points: Any, *, polygon: bool = False) -> Shape:
    """The box around some points. Fewer than three points enclose nothing."""
    xy = np.array(points, float).ravel().tolist()
    if len(xy) % 2 or not math.isfinite(sum(xy)):
        raise ValueError(f"a {label} has a coordinate that is missing or not a number")
    x1, y1, x2, y2 = min(xy[::2]), min(xy[1::2]), max(xy[::2]), max(xy[1::2])
    if polygon and len(xy) < 6:
        return Shape(str(label).strip(), (x1, y1, x1, y1))
    return Shape(str(label).strip(), (x1, y1, x2, y2), [xy] if polygon else None)


def _ellipse(label: str, centre: Any, radii: Any, degrees: float = 0) -> Shape:
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * radii
    turn = cv2.getRotationMatrix2D((0, 0), -degrees, 1)[:, :2]
    return _shape(label, points @ turn.T + centre, polygon=True)


def _pasted(label: str, patch: np.ndarray, left: int, top: int, size: tuple[int, int]) -> Shape:
    mask = np.zeros(size[::-1], np.uint8)
    window = mask[top : top + patch.shape[0], left : left + patch.shape[1]]
    window[:] = patch[: window.shape[0], : window.shape[1]] > 0
    x, y, width, height = cv2.boundingRect(mask)
    return Shape(label, (x, y, x + width, y + height), encode_rle(mask))


def _size(width: Any, height: Any) -> tuple[int, int] | None:
    size = int(float(width or 0)), int(float(height or 0))
    return size if all(size) else None


def _coco(path: Path) -> list[LabelledImage]:
    content = json.loads(path.read_bytes())
    names = {coco_id(category["id"]): category["name"] for category in content["categories"]}
    images = {
        coco_id(i["id"]): LabelledImage(i["file_name"], [], _size(i.get("width"), i.get("height")))
        for i in content["images"]
    }
    if len(images) < len(content["images"]):
        raise ValueError("two images have the same id")
    for entry in content["annotations"]:
        image, category = coco_id(entry["image_id"]), coco_id(entry["category_id"])
        if image not in images or category not in names:
            raise ValueError(f"annotation {entry.get('id')} is of an unlisted image or category")
        outline = entry.get("segmentation") or None
        if isinstance(outline, list):
            outline = [polygon for polygon in outline if len(polygon) >= 6] or None
        if isinstance(outline, list) and not entry.get("bbox"):
            shape = _shape(names[category], np.concatenate(outline))
        else:
            x, y, width, height = map(float, entry["bbox"])
            shape = _shape(names[category], [x, y, x + width, y + height])
        if shape.label not in _NOT_OBJECTS:
            crowd = bool(entry.get("iscrowd"))
            images[image].shapes.append(Shape(shape.label, shape.box, outline, crowd))
    return list(images.values())


def _voc(path: Path) -> list[LabelledImage]:
    root = ElementTree.parse(path).getroot()
    shapes = []
    for entry in root.findall("object"):
        fields = {child.tag: child.text for child in [*entry, *entry.findall("bndbox/*")]}
        corners = [fields[key] for key in ("xmin", "ymin", "xmax", "ymax")]
        shapes.append(_shape(fields["name"], corners))
    size = _size(root.findtext("size/width"), root.findtext("size/height"))
    return [LabelledImage(path.stem, [s for s in shapes if s.label not in _NOT_OBJECTS], size)]


def _labelme(path: Path) -> list[LabelledImage]:
    content = json.loads(path.read_bytes())
    size = _size(content.get("imageWidth"), content.get("imageHeight"))
    objects = defaultdict(list)
    for number, entry in enumerate(content["shapes"]):
        label, points = entry["label"], np.array(entry["points"], float)
        kind, group = entry.get("shape_type") or "polygon", entry.get("group_id")
        if kind == "circle":
            shape = _ellipse(label, points[0], np.linalg.norm(points[1] - points[0]))
        elif kind == "mask" and size:
            patch = np.asarray(Image.open(io.BytesIO(base64.b64decode(entry["mask"]))))
            shape = _pasted(label, patch, int(points[0, 0]), int(points[0, 1]), size)
        else:
            shape = _shape(label, points, polygon=kind != "rectangle")
        joins = group is not None and isinstance(shape.outline, list)
        objects[(label, group) if joins else number].append(shape)
    shapes = [_joined(parts) for parts in objects.values() if parts[0].label not in _NOT_OBJECTS]
    return [LabelledImage(path.stem, shapes, size, is_draft(content))]


def _joined(parts: list[Shape]) -> Shape:
    if len(parts) == 1:
        return parts[0]
    polygons = [part.outline[0] for part in parts if isinstance(part.outline, list)]
    return Shape(parts[0].label, _shape("", [part.box for part in parts]).box, polygons)


def _yolo(path: Path, classes: Sequence[str]) -> LabelledImage:
    shapes = []
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        if not line.strip():
            continue
        index, *values = map(float, line.replace(",", ".").split())
        if not index.is_integer() or index < 0 or (classes and index >= len(classes)):
            raise ValueError(f"line {number} has class {index:g}, which is not in the names")
        label = classes[int(index)] if classes else str(int(index))
        if len(values) >= 6:
            shapes.append(_shape(label, values, polygon=True))
        elif len(values) >= 4:
            centre, extent = np.array(values[:2]), np.array(values[2:4])
            shapes.append(_shape(label, [centre - extent / 2, centre + extent / 2]))
        else:
            raise ValueError(f"line {number} is not `class x y width height`")
    return LabelledImage(path.stem, shapes, (1, 1))


def _cvat(path: Path) -> list[LabelledImage]:
    root = ElementTree.parse(path).getroot()
    if root.find("track") is not None:
        raise ValueError("it holds video tracks; export it as 'CVAT for images'")
    images = []
    for image in root.findall("image"):
        size = int(image.attrib["width"]), int(image.attrib["height"])
        shapes = [_cvat_shape(e.tag, e.attrib, size) for e in image if e.tag != "tag"]
        images.append(LabelledImage(image.attrib["name"], shapes, size))
    return images


def _cvat_shape(kind: str, entry: dict[str, str], size: tuple[int, int]) -> Shape:
    def numbers(*keys: str) -> np.ndarray:
        return np.array([entry[key] for key in keys], float)

    label, degrees = entry["label"], float(entry.get("rotation", 0))
    if kind == "box":
        start, end = numbers("xtl", "ytl"), numbers("xbr", "ybr")
        if not degrees:
            return _shape(label, [start, end])
        corners = cv2.boxPoints((tuple((start + end) / 2), tuple(end - start), degrees))
        return _shape(label, corners, polygon=True)
    if kind == "ellipse":
        return _ellipse(label, numbers("cx", "cy"), numbers("rx", "ry"), degrees)
    if kind == "mask":
        left, top, width, height = map(int, numbers("left", "top", "width", "height"))
        runs = np.array(entry["rle"].split(","), int)
        patch = np.repeat(np.arange(len(runs)) % 2, runs).reshape(height, width)
        return _pasted(label, patch, left, top, size)
    return _shape(label, re.split("[,;]", entry["points"]), polygon=True)


_READERS: dict[str, Callable[[Path], list[LabelledImage]]] = {
    "coco": _coco,
    "voc": _voc,
    "labelme": _labelme,
    "cvat": _cvat,
}
