"""The terminal. Markup is off, so that a clinic called `[red]` is printed as typed."""

from rich.console import Console

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)
