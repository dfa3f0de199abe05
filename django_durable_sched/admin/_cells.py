"""The markup of the lists' cells. It needs nothing of the table around it, which is the theme's."""

from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator


def cell(kind: str, first: object, *beneath: object) -> str:
    """A line with smaller ones beneath it. `kind` is "name", "prose", "short" or "plain", and sets how wide it is."""
    small = format_html_join("", " <small>{}</small>", ((each,) for each in beneath if each))
    return format_html('<span class="ds ds-cell ds-cell-{}"><span>{}</span>{}</span>', kind, first, small)


def tagged(name: object, tenant: str) -> object:
    return format_html('{} <span class="ds-tag">{}</span>', name, tenant) if tenant else name


def badge(state: str, label: object) -> str:
    return format_html('<span class="ds-badge ds-{}">{}</span>', state, label)


def brief(text: str, length: int = 120) -> str:
    return Truncator(text).chars(length)
