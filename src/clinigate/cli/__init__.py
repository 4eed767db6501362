"""The command line. Commands import their work when called, so that `--help` is instant."""

import atexit
import gc
import io
import os
import sys

import typer

from clinigate.cli import check, evaluate, predict, project, registry, saliency, stage, studies
from clinigate.errors import ClinigateError, InputError

app = typer.Typer(
    help="Train, evaluate and gate models for clinical photographs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (project, check, evaluate, predict, registry, saliency, studies):
    app.add_typer(commands.app)
app.add_typer(stage.app, name="stage")

_PATH_ERRORS = (
    FileNotFoundError,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


def main() -> None:
    """Run a command, and turn its errors into a message and an exit code."""
    # Walking all of torch's objects takes a second as it is imported, and another at exit.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot take `≥`
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="clinigate")
    except Exception as error:
        if os.environ.get("CLINIGATE_DEBUG"):
            raise
        failure = _explain(error)
        typer.echo(f"Error: {failure}", err=True)
        sys.exit(failure.exit_code)


def _explain(error: Exception) -> ClinigateError:
    if isinstance(error, ClinigateError):
        return error
    if isinstance(error, _PATH_ERRORS) and error.filename:
        return InputError(f"{error.filename}: {error.strerror}.")
    if isinstance(error, ImportError) and "libGL" in str(error):
        return ClinigateError(
            "OpenMMLab's packages installed OpenCV's desktop build, which needs libGL. Replace it: "
            "pip install --force-reinstall --no-deps opencv-python-headless"
        )
    return ClinigateError(
        f"{type(error).__name__}: {error}\nSet CLINIGATE_DEBUG=1 to see where this arose."
    )
