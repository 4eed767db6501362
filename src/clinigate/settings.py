"""Users' YAML files, read into models that refuse unknown keys."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError

from clinigate.errors import InputError


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


S = TypeVar("S", bound=BaseModel)


def read_yaml(path: Path) -> Any:
    """Read YAML 1.2, in which DVC's `6e-05` is a number and a clinic called `no` is text."""
    try:
        return YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error


def parse(model: type[S], values: Any, *, source: object) -> S:
    """Validate `values`, naming `source` and every faulty key in one error."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = [
            f"  {'.'.join(map(str, fault['loc'])) or 'top level'}: {_cause(model, fault)}"
            for fault in error.errors()
        ]
        message = "\n".join([f"{source} cannot be used:", *faults])
        raise InputError(message.replace("Value error, ", "")) from error


def _cause(model: type[BaseModel], fault: ErrorDetails) -> str:
    if fault["type"] != "extra_forbidden":
        return fault["msg"]
    schema, typed = model.model_json_schema(), str(fault["loc"][-1])
    parts = [schema, *schema.get("$defs", {}).values()]
    keys = {key for part in parts for key in part.get("properties", [])} - {typed}
    near = get_close_matches(typed, keys, n=1)
    return f"unknown key. Is it `{near[0]}`?" if near else "unknown key"


def load(model: type[S], path: Path) -> S:
    return parse(model, read_yaml(path) or {}, source=path)
