"""Renders the HTML templates."""

from typing import Any

import jinja2

from grl_framework.fileio.text import escape_unprintable
from grl_framework.reporting import formatting
from grl_framework.reporting.tables import format_cell_lines

_TEMPLATE_FILTERS = (
    formatting.format_percent,
    formatting.format_percent_interval,
    formatting.format_condition,
    format_cell_lines,
)


def render_template(template: str, **values: Any) -> str:
    """Return `templates/TEMPLATE.html.jinja` rendered with `values`, which are HTML-escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("grl_framework", "reporting/templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_escape_template_value,
    )
    environment.filters |= {function.__name__: function for function in _TEMPLATE_FILTERS}
    return environment.get_template(f"{template}.html.jinja").render(values).lstrip()


def _escape_template_value(value: object) -> object:
    is_markup = hasattr(value, "__html__")  # a macro's output, already escaped
    return value if is_markup else escape_unprintable(str(value))
