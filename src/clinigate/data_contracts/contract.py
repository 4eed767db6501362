"""A dataset's contract: where its parts are, and what they must satisfy."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from clinigate.data_contracts.findings import KINDS
from clinigate.data_contracts.tables import header
from clinigate.settings import Settings

# YAML reads an unquoted `true` as a boolean, but a table's cell is text.
Text = Annotated[str, BeforeValidator(lambda v: str(v).lower() if isinstance(v, bool) else v)]
Texts = Annotated[list[Text], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]
ColumnName = Annotated[str, AfterValidator(header)]
Reason = Annotated[str, Field(pattern=r"\S")]
Format = Literal["masks", "instances", "coco", "voc", "labelme", "yolo", "cvat"]

NOT_LABELS = ("image", "patient_id", "clinic", "modality", "split", "fold")


class Range(Settings):
    min: float | None = None
    max: float | None = None

    @property
    def bounded(self) -> bool:
        return self.min is not None or self.max is not None


class Column(Range):
    source: ColumnName | None = Field(default=None, alias="from")
    type: Literal["label", "text", "number", "date"] | None = None
    required: bool = False
    values: Texts | None = None
    map: dict[Text, Text | None] = {}  # null stands for unlabelled
    positive: Text | None = None
    format: str | None = None  # of dates, as in strptime


class Source(Settings):
    """Where one annotation is kept."""

    format: Format
    path: Texts = []
    column: ColumnName | None = None  # of the table, naming each image's mask
    suffix: str = ""  # that ends the masks' names, when they lie among the photos
    classes: Texts | None = None
    map: dict[Text, Text | None] = {}  # a stored name or mask value: its class, or null to drop it
    where: dict[ColumnName, Texts] = {}  # the rows that it is for
    partial: bool = False  # some of those rows are unlabelled on purpose

    @property
    def is_pictures(self) -> bool:
        return self.format in ("masks", "instances")

    @model_validator(mode="after")
    def _is_somewhere(self) -> Self:
        if not self.path and not (self.column and self.is_pictures):
            raise ValueError("give its `path`, or for masks the table's `column` that names them")
        return self


class Timing(Settings):
    between: tuple[str, str]  # two modalities, or one twice for repeated images
    min_days: float = 0
    max_days: float | None = None


class Exclusion(Settings):
    reason: Reason
    files: Texts = []
    where: dict[ColumnName, Texts] = {}

    @model_validator(mode="after")
    def _names_rows(self) -> Self:
        if bool(self.files) == bool(self.where):
            raise ValueError("give either `files` or `where`")
        return self


class Waiver(Settings):
    finding: str
    reason: Reason
    files: Texts = []  # all, if empty

    @field_validator("finding")
    @classmethod
    def _is_known(cls, code: str) -> str:
        if code not in KINDS:
            raise ValueError(f"{code!r} is none of {', '.join(KINDS)}")
        return code


class Contract(Settings):
    synthetic: bool = False
    table: str | None = None
    images: Texts = []  # folders; by default, every picture that is not a mask
    folders: Texts = []  # the column that each level of folders gives; `_` skips a level
    columns: dict[ColumnName, Column] = {}
    patient_ids: Literal["shared", "per_clinic"] = "shared"
    one_per_patient: list[ColumnName] = ["clinic", "sex"]
    rows: Range = Range()
    timing: list[Timing] = []
    annotations: dict[ColumnName, Source] = {}
    expectations: list[dict[str, Any]] = []
    exclude: list[Exclusion] = []
    waive: list[Waiver] = []

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, values: Any) -> Any:
        """A key whose entries are all commented out reads as null."""
        if not isinstance(values, dict):
            return values
        return {key: value for key, value in values.items() if value is not None}

    @property
    def label_columns(self) -> list[str]:
        return [
            name
            for name, column in self.columns.items()
            if name not in NOT_LABELS
            and (column.type == "label" or column.values or column.positive)
        ]
