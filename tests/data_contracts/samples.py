"""Small datasets to check."""

import json

import cv2
import numpy as np
from PIL import Image

from clinigate.data_contracts.check import check
from clinigate.data_contracts.contract import Contract


def texture(seed, size=(48, 32)):
    """RGB pixels with detail at several scales, unlike those of any other seed."""
    random = np.random.default_rng(seed)
    layers = [cv2.resize(random.random((n, n, 3)), size, interpolation=2) for n in (5, 14, 40)]
    return (np.clip(np.mean(layers, axis=0), 0, 1) * 255).astype(np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def photos(folder, names):
    for seed, name in enumerate(names):
        save(folder / name, texture(seed))


def blob(value=255, shape=(32, 48)):
    mask = np.zeros(shape, np.uint8)
    mask[8:20, 10:30] = value
    return mask


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def cohort(folder, header, *rows):
    """Photos `0.png`, `1.png` and so on, listed in manifest.csv with `rows`."""
    photos(folder, [f"{n}.png" for n in range(len(rows))])
    lines = [f"{n}.png,{row}" for n, row in enumerate(rows)]
    return write(folder / "manifest.csv", "\n".join([f"image,{header}", *lines])).parent


def voc(*boxes, size=(48, 32), label="cell"):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(
        f"<object><name>{label}</name><bndbox>{corners.format(*box)}</bndbox></object>"
        for box in boxes
    )
    frame = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation>{frame}{objects}</annotation>"


def checked(folder, **contract):
    return check(folder, Contract.model_validate(contract) if contract else None)


def found(result, severity=None):
    """The files of each finding, by its code."""
    return {f.code: f.files for f in result.findings if severity in (None, f.severity)}
