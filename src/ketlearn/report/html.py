"""Fill the template of a page that needs no script, no network and no other file."""

import base64
from typing import Any, NamedTuple

REFRESH_SECONDS = 5  # after which a browser loads a live page again


class Status(NamedTuple):
    """What heads the page of a run that is not over, or that broke off. A `live` page reloads itself."""

    text: str
    live: bool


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
    parts = {"status": None, "refresh": REFRESH_SECONDS} | parts
    return environment.get_template(template).render(version=metadata.version("ketlearn"), **parts)


def embedded(png: bytes) -> str:
    """Return the address of a PNG that lies within the page."""
    return "data:image/png;base64," + base64.b64encode(png).decode()
