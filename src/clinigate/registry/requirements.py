"""Today's environment as pip requirements. The name `clinigate` on a package index is not ours."""

import json
import re
from importlib import metadata

_NOT_FOR_SERVING = {"dvc", "great-expectations"}


def for_serving() -> list[str]:
    return [_pin(name) for name in _libraries() if name not in _NOT_FOR_SERVING]


def for_project() -> str:
    """A requirements.txt that installs clinigate from where this copy came."""
    origin = json.loads(metadata.distribution("clinigate").read_text("direct_url.json") or "{}")
    url = origin.get("url", "file:///path/to/clinigate")
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    lines = [
        "# What CI installs. Evidence from other releases is stale, so keep these in step with",
        "# the machine that trains. The first line needs an address that CI can reach.",
        f"clinigate @ {url}",
        *map(_pin, _libraries()),
    ]
    return "\n".join(lines) + "\n"


def _libraries() -> list[str]:
    needs = (need for need in metadata.requires("clinigate") or [] if ";" not in need)
    return sorted({re.split(r"[^\w.-]", need)[0] for need in needs})


def _pin(name: str) -> str:
    # A local part such as `+cpu` would tie the pin to one package index.
    return f"{name}=={metadata.version(name).partition('+')[0]}"
