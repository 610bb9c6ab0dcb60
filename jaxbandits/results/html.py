"""HTML pages that need no other file."""

import base64
import io
import os

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from jaxbandits.io.files import replacing
from jaxbandits.io.writing import html_table


def write_page(path: str | os.PathLike[str], template: str, **content: object) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxbandits.results"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {"embedded": _embedded, "table": lambda rows: Markup(html_table(rows))}
    with replacing(path) as draft:
        draft.write_text(pages.get_template(template).render(content), encoding="utf-8")


def _embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
