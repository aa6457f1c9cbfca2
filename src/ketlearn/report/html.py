"""Fill the template of a page that needs no script, no network and no other file."""

import base64
import hashlib
from typing import Any, NamedTuple

REFRESH_SECONDS = 5  # after which a browser loads a live page again
# The one script that a page may run, by its hash. It only unhides a warning.
_EXPIRY = 'const p = document.getElementById("stale"); p.hidden = Date.now() < 1000 * p.dataset.expires;'


class Status(NamedTuple):
    """What heads the page of a run that is not over, or that broke off.

    Attributes:
        text: The words.
        live: Whether the page reloads itself.
        expires: The time, in seconds since 1970, by which a newer page is due. A run that was killed cannot
            say so, and so the browser warns after this time.
    """

    text: str
    live: bool
    expires: float | None = None


def fill(template: str, **parts: Any) -> str:
    """Return a page. Text in its parts stays text."""
    from importlib import metadata

    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ketlearn.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(parts.pop("filters", {}))
    digest = base64.b64encode(hashlib.sha256(_EXPIRY.encode()).digest()).decode()
    parts = {"status": None, "refresh": REFRESH_SECONDS, "script": _EXPIRY, "digest": digest} | parts
    return environment.get_template(template).render(version=metadata.version("ketlearn"), **parts)


def embedded(png: bytes) -> str:
    """Return the address of a PNG that lies within the page."""
    return "data:image/png;base64," + base64.b64encode(png).decode()
