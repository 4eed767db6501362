import numpy as np
import pytest
from PIL import Image, ImageOps

from clinigate.data_contracts.formats import read_labelled
from clinigate.data_contracts.masks import decode_rle, outline_rle, read_values
from clinigate.data_contracts.names import stem
from clinigate.storage import value_digest
from tests.data_contracts.samples import blob, checked, found, photos, save, voc, write

BOX = [10, 8, 30, 20]
SQUARE = [[10, 8], [30, 8], [30, 20], [10, 20]]


def coco(**annotation):
    return {
        "images": [{"id": 0, "file_name": "D:\\x\\a.jpg"}, {"id": 5, "file_name": "b.jpg"}],
        "categories": [{"id": 7, "name": "unused"}, {"id": 0, "name": "cell"}],
        "annotations": [{"id": 0, "image_id": 0, "category_id": 0, **annotation}],
    }


def labelme(*shapes, **more):
    return {"imagePath": "a.jpg", "imageWidth": 48, "imageHeight": 32, "shapes": shapes, **more}


def cvat(shape):
    frame = '<image name="{}.jpg" width="48" height="32">{}</image>'
    return f"<annotations>{frame.format('a', shape)}{frame.format('b', '')}</annotations>"


YOLO_NAMES = {"data.yaml": "names: {0: unused, 1: cell}"}
BOXES = {
    "coco": {"labels.json": coco(bbox=[10, 8, 20, 12])},
    "voc": {"xml/a.xml": voc([30, 20, 10, 8]), "xml/b.xml": voc()},
    "labelme": {
        "a.json": labelme({"label": "cell", "shape_type": "rectangle", "points": SQUARE[::-2]}),
        "b.json": labelme(),
    },
    "yolo": {"labels/a.txt": f"1 {20 / 48} {14 / 32} {20 / 48} {12 / 32}\n", **YOLO_NAMES},
    "cvat": {"all.xml": cvat('<box label="cell" xtl="10" ytl="8" xbr="30" ybr="20"/>')},
}
OUTLINES = {
    "coco": {"labels.json": coco(segmentation=[np.ravel(SQUARE).tolist()])},
    "labelme": {"a.json": labelme({"label": "cell", "points": SQUARE}), "b.json": labelme()},
    "yolo": {
        "labels/a.txt": "1 " + " ".join(f"{x / 48} {y / 32}" for x, y in SQUARE),
        **YOLO_NAMES,
    },
    "cvat": {
        "all.xml": cvat(
            '<mask label="cell" rle="0, 240" left="10" top="8" width="20" height="12"/>'
        )
    },
}


@pytest.mark.parametrize(
    ("files", "kind"),
    [(f, "boxes") for f in BOXES.values()] + [(f, "instances") for f in OUTLINES.values()],
)
def test_every_format_gives_the_same_object_and_keeps_the_empty_image(tmp_path, files, kind):
    photos(tmp_path, ["images/a.jpg", "images/b.jpg"])
    for name, content in files.items():
        write(tmp_path / name, content)
    result = checked(tmp_path)
    manifest = result.manifest.usable("objects")
    assert list(found(result)) == ["no-patient-ids"]
    assert manifest.annotations["objects"].kind == kind
    assert manifest.classes("objects") == ("cell",)
    assert manifest.objects("images/a.jpg", "objects").boxes.tolist() == [BOX]
    assert (manifest.mask("images/a.jpg", "objects") == blob(1)).all()
    assert manifest.objects("images/b.jpg", "objects").boxes.shape == (0, 4)


def test_faulty_boxes_are_reported_and_a_waiver_keeps_the_rest(tmp_path):
    photos(tmp_path, ["a.jpg", "b.jpg", "c.jpg", "d.jpg"])
    write(tmp_path / "a.xml", voc([5, 5, 5, 9], *[BOX] * 150))
    write(tmp_path / "b.xml", voc([60, 5, 70, 9]))
    write(tmp_path / "c.xml", voc([40, 5, 70, 9]))
    write(tmp_path / "d.xml", voc(BOX)[:-9])
    faults = found(checked(tmp_path))
    assert faults["bad-box"] == ["a.xml", "b.xml"]
    assert faults["box-past-edge"] == ["c.xml"]
    assert faults["unreadable-annotation"] == ["d.xml"]
    result = checked(
        tmp_path,
        annotations={"cells": {"format": "voc", "path": "."}},
        waive=[{"finding": "bad-box", "reason": "Slips of the mouse"}],
        exclude=[{"files": "d.xml", "reason": "Broken"}],
    )
    assert result.passed
    assert len(result.manifest.objects("a.jpg", "cells").boxes) == 150
    assert result.manifest.objects("c.jpg", "cells").boxes.tolist() == [[40, 5, 48, 9]]
    assert any("Slips of the mouse" in note for note in result.manifest.notes)


@pytest.mark.parametrize(
    ("orientation", "drawn_upright"),
    [(3, True), (6, True), (5, False), (6, False), (7, False), (8, False)],
)
def test_annotations_follow_the_anatomy_of_a_rotated_photo(tmp_path, orientation, drawn_upright):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / "images/a.png", blob(), exif=exif)
    drawn = ImageOps.exif_transpose(Image.open(path)) if drawn_upright else Image.fromarray(blob())
    save(tmp_path / "masks/a.png", np.asarray(drawn))
    write(tmp_path / "xml/a.xml", voc(drawn.getbbox(), size=drawn.size))
    result = checked(tmp_path)
    anatomy = result.manifest.image("images/a.png")[..., 0] > 0
    assert result.passed
    assert ("rotated-photo" in found(result)) == (orientation == 3)
    for name in ("mask", "objects"):
        assert (result.manifest.mask("images/a.png", name) == anatomy).all()


def test_an_unreviewed_pre_label_is_reported_to_the_model_card(tmp_path):
    photos(tmp_path, ["a.jpg", "b.jpg", "c.jpg"])
    shape = {"label": "cell", "points": SQUARE}
    draft = labelme(shape, prelabel=value_digest([shape]))
    write(tmp_path / "a.json", draft)
    write(tmp_path / "b.json", draft | {"flags": {"checked": True}})
    write(tmp_path / "c.json", draft | {"shapes": []})
    result = checked(tmp_path)
    assert found(result)["pre-label"] == ["a.json"]
    assert any("pre-label" in note for note in result.manifest.notes)


def test_five_real_exports_give_the_same_boxes(real_data):
    def boxes(form, path, sizes=None):
        images = read_labelled(form, real_data / "formats/padilla_voc100" / path)
        scale = {stem(i.name): sizes[stem(i.name)] * 2 if sizes else 1 for i in images}
        return sorted(
            (stem(i.name), s.label, *np.round(np.multiply(s.box, scale[stem(i.name)]), 1))
            for i in images
            for s in i.shapes
        ), {stem(i.name): i.size for i in images}

    expected, sizes = boxes("voc", "pascalvoc_format")
    assert len(expected) == 273
    assert boxes("yolo", "yolo_format/obj_train_data", sizes)[0] == expected
    for form, path in [
        ("coco", "coco_format_v1"),
        ("coco", "coco_format_v2"),
        ("cvat", "cvat_format"),
        ("labelme", "labelme_format"),
    ]:
        assert boxes(form, path)[0] == expected


def test_labelme_outlines_match_its_own_export(real_data):
    folder = real_data / "formats/labelme/instance_segmentation"
    for image in read_labelled("labelme", folder / "data_annotated"):
        theirs = read_values(folder / f"data_dataset_voc/SegmentationObject/{image.name}.png")
        ours = [decode_rle(outline_rle(shape.outline, *image.size)) for shape in image.shapes]
        assert len(ours) == len(np.unique(theirs)) - 1
        assert (np.any(ours, axis=0) == (theirs > 0)).mean() > 0.97
