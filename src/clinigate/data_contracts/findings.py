"""Everything that a check can find, and what to do about each."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Kind:
    severity: Severity
    problem: str
    advice: str


def _error(problem: str, advice: str) -> Kind:
    return Kind("error", problem, advice)


def _warning(problem: str, advice: str) -> Kind:
    return Kind("warning", problem, advice)


# fmt: off
KINDS = {
    "unreadable-image": _error(
        "Image cannot be read", "Replace the file, or exclude it."),
    "missing-image": _error(
        "Image is missing", "Add the image, correct the name, or exclude it."),
    "repeated-row": _error(
        "Image has several rows that disagree", "Keep one row for each image."),
    "bad-value": _error(
        "Value cannot be read", "Or translate it with the column's `map` in the contract."),
    "missing-patient": _error(
        "Image has no patient id, so it could leak across splits",
        "Fill in the id, or exclude the file."),
    "misplaced-patient": _error(
        "Patient's folder lies deeper than the others, so it could leak across splits",
        "Move it to the level that the contract's `folders` gives."),
    "rounded-id": _error(
        "Patient id was rounded by a spreadsheet, which makes one patient of many",
        "Export the table again, with the ids as text."),
    "patient-in-two-clinics": _error(
        "Patient id is used at two clinics",
        "If each clinic numbers its own patients, set `patient_ids: per_clinic` in the contract. "
        "If these are people who moved, take `clinic` out of `one_per_patient`."),
    "patient-conflict": _error(
        "Patient's rows disagree", "Correct the value or the patient id, or exclude the files."),
    "timing": _error(
        "Time between a patient's images is out of range",
        "Correct the dates, or exclude the files."),
    "duplicate-label-conflict": _error(
        "Duplicate images have conflicting labels", "Correct the label, or exclude the files."),
    "duplicate-patient-conflict": _error(
        "Duplicate images are filed under different patients",
        "Correct the patient id, or exclude the files."),
    "split-leak": _error(
        "The given split leaks: a patient or a copy is on both sides",
        "Move the files to one side, or exclude the held-out ones."),
    "unreadable-annotation": _error(
        "Annotation cannot be read", "Export it again, or exclude the image."),
    "missing-annotation": _error(
        "Mask or annotation is missing",
        "Add it, or exclude the image. If only some images are labelled, set `partial: true` or "
        "`where` on the annotation in the contract."),
    "ambiguous-annotation": _error(
        "Annotation does not belong to exactly one image",
        "Keep one annotation for each image, in folders named as the images' are."),
    "annotation-size": _error(
        "Mask or annotation is of another size than its image",
        "Export it at the image's size, or exclude the image."),
    "unknown-class": _error(
        "Annotation has an unexpected class or mask value",
        "Correct it, or add it to the annotation's `classes` or `map` in the contract."),
    "inverted-mask": _error(
        "Mask is inverted: it marks the background, unlike the others",
        "Invert it, or exclude it."),
    "palette-conflict": _error(
        "Mask's palette gives a colour to another class than the other masks' do",
        "Classes are read from the indices. Save it with the others' palette, or exclude it."),
    "bad-box": _error(
        "Box has zero size or lies out of frame",
        "Correct it or exclude the image. A waiver keeps the image and drops the box."),
    "expectation-failed": _error(  # last, since it often follows from another
        "Contract is not met", "Correct the data or the contract, or exclude the files."),
    "duplicates": _warning(
        "Images are copies of one another", "Each group is kept on one side of every split."),
    "no-patient-ids": _warning(
        "There are no patient ids, so two different photos of one person may fall on both sides "
        "of a split, and scores may be too high", "Add a table with `image` and `patient_id`."),
    "similar-ids": _warning(
        "Patient ids differ only in leading zeros, case, spacing or punctuation",
        "They are kept on one side of every split. If they are one person, use one id."),
    "label-given-away": _warning(
        "Label can be guessed without looking at the anatomy",
        "A model may learn this shortcut. Split by clinic, and judge each clinic on its own."),
    "unlabelled": _warning(
        "Images are unlabelled", "They are left out of training and scoring for that label."),
    "pre-label": _warning(
        "Annotation is a model's pre-label that nobody has corrected or ticked as checked",
        "Scores against it measure agreement with that model. Review it in LabelMe."),
    "missing-clinic": _warning(
        "Image has no clinic", "A split by clinic leaves it out."),
    "spellings": _warning(
        "Spellings were merged, or spaces trimmed", "Correct the table if they are not one value."),
    "not-in-table": _warning(
        "Image is not in the table", "It is not used. Add a row to use it."),
    "box-past-edge": _warning(
        "Box reaches out of frame", "It is cut at the image's edge."),
    "mask-specks": _warning(
        "Mask has stray specks, where the others are one region", "Erase them if they are slips."),
    "mask-area": _warning(
        "Mask's area is far from the others'", "Check that it marks the right thing."),
    "empty-mask": _warning(
        "Mask is empty", "It counts as an image with nothing to find. Exclude it if unlabelled."),
    "masks-fill-frame": _warning(
        "Most masks mark the edge of the frame", "If white is the background, invert them."),
    "rotated-photo": _warning(
        "Photo has an EXIF rotation that its annotation's size cannot confirm",
        "The annotation is taken as drawn on the upright photo. Check it on the findings page."),
    "odd-image": _warning(
        "Image is blank, or far darker, brighter, blurrier or smaller than the others",
        "Look at it, and exclude it if it is unusable."),
    "unused-exclusion": _warning(
        "Exclusion matches nothing", "Check its spelling, or remove it from the contract."),
}
# fmt: on

# Their rows cannot be used even under a waiver.
UNUSABLE = (
    "unreadable-image",
    "missing-image",
    "unreadable-annotation",
    "ambiguous-annotation",
    "annotation-size",
    "unknown-class",
)


@dataclass(frozen=True)
class Fault:
    """One instance of a kind of finding."""

    code: str
    detail: str = ""
    image: str | None = None  # the row to exclude; None if the fault is the whole dataset's
    file: str | None = None  # where the fault lies, if not in the image
    others: tuple[str, ...] = ()  # images that it conflicts with

    @property
    def place(self) -> str | None:
        return self.file or self.image


@dataclass(frozen=True)
class Finding:
    """All faults of one kind."""

    code: str
    faults: tuple[Fault, ...]
    waived: str | None = None  # the reason

    @property
    def kind(self) -> Kind:
        return KINDS[self.code]

    @property
    def severity(self) -> Severity:
        return "warning" if self.waived else self.kind.severity

    @property
    def files(self) -> list[str]:
        named = (name for fault in self.faults for name in (fault.place, *fault.others))
        return [name for name in dict.fromkeys(named) if name]

    @property
    def advice(self) -> str:
        return f"Waived: {self.waived}" if self.waived else self.kind.advice

    def by_detail(self) -> dict[str, list[Fault]]:
        grouped: dict[str, list[Fault]] = {}
        for fault in self.faults:
            grouped.setdefault(fault.detail, []).append(fault)
        return grouped

    def lines(self, limit: int) -> list[str]:
        """What was found, with the files that share a detail on one line."""
        grouped = list(self.by_detail().items())
        lines = [
            ": ".join(filter(None, [some([f.place for f in faults if f.place]), detail]))
            for detail, faults in grouped[:limit]
        ]
        more = [f"and {len(grouped) - limit} more"] if len(grouped) > limit else []
        return [*filter(None, lines), *more]

    @property
    def message(self) -> str:
        found = "; ".join(line.rstrip(".") for line in self.lines(20))
        return " ".join([f"{self.kind.problem}.", *([f"{found}."] if found else []), self.advice])


def some(names: list[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
