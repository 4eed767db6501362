"""Self-contained HTML pages: one file, with no scripts or requests to other hosts."""

import base64
import io
from functools import cache
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure


def render(template: str, **context: Any) -> str:
    """Fill a template of `clinigate/templates`; every value is escaped."""
    return _environment().get_template(template).render(context)


def picture_uri(pixels: "np.ndarray", *, longest_side: int = 320) -> str:
    """An RGB array as a JPEG thumbnail, for an `img` element's `src`."""
    picture = Image.fromarray(pixels)
    picture.thumbnail((longest_side, longest_side))
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=85)
    return _data_uri("image/jpeg", buffer)


def figure_uri(figure: "Figure") -> str:
    """A Matplotlib figure as SVG, for an `img` element's `src`."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return _data_uri("image/svg+xml", buffer)


def _data_uri(media_type: str, buffer: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(buffer.getvalue()).decode()}"


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("clinigate"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
