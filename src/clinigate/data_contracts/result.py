"""What a check found, as JSON, terminal text and a page."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from clinigate.console import out
from clinigate.data_contracts.contract import Contract
from clinigate.data_contracts.findings import Finding
from clinigate.data_contracts.images import decode
from clinigate.data_contracts.manifest import Manifest
from clinigate.errors import InputError

_LINES = {"error": 10, "warning": 5}
_PICTURES = 60  # for each finding
_THUMBNAIL = 200
_MARK = (0, 255, 255)


@dataclass(frozen=True)
class CheckResult:
    manifest: Manifest
    findings: list[Finding]
    duplicates: list[list[str]]
    contract: Contract

    @property
    def passed(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        return {
            "images": len(self.manifest.table),
            "passed": self.passed,
            "findings": [
                {"code": f.code, "severity": f.severity, "message": f.message, "files": f.files}
                for f in self.findings
            ],
            "duplicates": self.duplicates,
            "excluded": self.excluded(),
            "layout": self.layout(),
        }

    def excluded(self) -> dict[str, int]:
        return self.manifest.table["excluded"].value_counts().sort_index().to_dict()

    def layout(self) -> list[str]:
        """How the dataset was read."""
        contract, table = self.contract, self.manifest.table
        parts = [
            f"{len(table)} images" + (f" listed in {contract.table}" if contract.table else "")
        ]
        for name, noun in (("patient_id", "patients"), ("clinic", "clinics")):
            if name in table and table[name].notna().any():
                source = getattr(contract.columns.get(name), "source", None)
                parts.append(f"{table[name].nunique()} {noun} (column {source or name})")
        for name in filter(table.__contains__, contract.label_columns):
            parts.append(f"{name}: {_classes(self.manifest.classes(name))}")
        for name, source in contract.annotations.items():
            place = ", ".join(source.path) or f"column {source.column}"
            classes = _classes(self.manifest.classes(name))
            parts.append(f"{name} ({source.format} in {place}): {classes}")
        return parts

    def summary(self) -> str:
        errors = sum(finding.severity == "error" for finding in self.findings)
        verdict = "Passed" if self.passed else "Failed"
        return f"{verdict}. Errors: {errors}. Warnings: {len(self.findings) - errors}."

    def print(self) -> None:
        for line in self.layout():
            out.print(line, soft_wrap=True)
        for reason, count in self.excluded().items():
            out.print(f"{count} excluded: {reason}", soft_wrap=True)
        for finding in self.findings:
            style = "bold red" if finding.severity == "error" else "yellow"
            files = f" ({len(finding.files)} files)" if len(finding.files) > 1 else ""
            title = f"\n{finding.severity} {finding.code}: {finding.kind.problem}{files}"
            out.print(title, style=style, soft_wrap=True)
            for line in [*finding.lines(_LINES[finding.severity]), finding.advice]:
                out.print(f"  {line}", soft_wrap=True)
        out.print(f"\n{self.summary()}", style="bold green" if self.passed else "bold red")

    def html(self) -> str:
        """A page with thumbnails of patients' photos: it is for local use."""
        from clinigate.pages import render

        pictures = {
            fault.image: self._thumbnail(fault.image)
            for finding in self.findings
            if finding.code not in ("unlabelled", "missing-clinic", "missing-patient")
            for fault in finding.faults[: _PICTURES * (4 if finding.code == "duplicates" else 1)]
            if fault.image and fault.image in self.manifest.table.index
        }
        return render("findings.html", result=self, pictures=pictures)

    def _thumbnail(self, image: str) -> str | None:
        """The photo with its annotations outlined, or None if it cannot be read."""
        from clinigate.pages import picture_uri

        manifest = self.manifest
        try:
            decoded = decode(manifest.root / image, at_least=_THUMBNAIL)
        except InputError:
            return None
        picture = decoded.picture.convert("RGB")
        picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
        pixels, scale = np.array(picture), picture.width / decoded.size[0]
        for name, annotation in manifest.annotations.items():
            if not isinstance(manifest.table.at[image, name], str):
                continue
            if annotation.kind == "boxes":
                for box in (manifest.objects(image, name).boxes * scale).astype(int).tolist():
                    cv2.rectangle(pixels, box[:2], box[2:], _MARK)
                continue
            marked = (manifest.mask(image, name) > 0).astype(np.float32)
            inside = cv2.resize(marked, picture.size, interpolation=cv2.INTER_AREA) > 0
            pixels[inside] = 0.7 * pixels[inside] + 0.3 * np.array(_MARK)
            edge = cv2.morphologyEx(inside.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2)))
            pixels[edge > 0] = _MARK
        return picture_uri(pixels, longest_side=_THUMBNAIL)


def _classes(names: tuple[str, ...]) -> str:
    return ", ".join(names) if len(names) <= 6 else f"{len(names)} classes"
