"""Errors that users see. A message says where, what was found, and what to do about it."""


class ClinigateError(Exception):
    """Shown without a traceback; the command line exits with `exit_code`."""

    exit_code = 3


class RefusedError(ClinigateError):
    """A contract or the gate said no."""

    exit_code = 1


class InputError(ClinigateError, ValueError):
    """A file, setting or argument cannot be used as given."""

    exit_code = 2


class ServiceError(ClinigateError):
    """The registry, the model hub or the disk failed."""
