"""Putting the data, the style and the script into one HTML file."""

import base64
import hashlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from resettle import __version__

_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = (
    *("address.js", "dom.js", "focus.js", "tables.js", "charts.js", "cluster.js"),
    *("failures.js", "plan.js", "picture.js", "trend.js", "groups.js", "sections.js", "main.js"),
)


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def render_page(
    clusters: list[dict[str, Any]], policy: str, namespaces: Collection[str] | None = None
) -> str:
    """`policy` names the policy, and `namespaces` are the only ones that the data holds.

    The page's content security policy lets it run its own script and load nothing.
    """
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(_asset("page.html")).render(
        clusters=clusters,
        policy=policy,
        namespaces=None if namespaces is None else sorted(namespaces),
        version=__version__,
        style=Markup(style),
        style_hash=_hash(style),
        script=Markup(script),
        script_hash=_hash(script),
    )
