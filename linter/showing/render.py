"""The formats of `--show`."""

import json
from collections.abc import Callable
from math import isfinite
from typing import Any, NamedTuple

from qlint.api.wording import defused
from qlint.showing.conversion import describe_conversion
from qlint.showing.difference import describe_difference, describe_removal
from qlint.showing.markdown import markdown_page
from qlint.showing.page import Page
from qlint.showing.results import overview
from qlint.showing.style import ASCII_SIGNS
from qlint.showing.summary import summarize
from qlint.showing.survey import Shown, Survey
from qlint.showing.svg import svg_image
from qlint.showing.text import Terminal

_ROWS_ON_A_SCREEN, _ROWS_ON_A_PAGE = 20, 64


class Display(NamedTuple):
    width: int = 100
    has_color: bool = False
    is_verbose: bool = False
    #: False for a stream that cannot carry block signs.
    has_unicode: bool = True


def render(format_name: str, survey: Survey, display: Display, titles: Callable[[str], str]) -> str:
    """`titles` makes a path safe to open a line of text."""
    if format_name == "json":
        return defused(_json(survey))
    rows = _ROWS_ON_A_SCREEN if format_name == "text" else _ROWS_ON_A_PAGE
    pages = [_page(shown, display.is_verbose, rows) for shown in survey.models]
    pages += map(describe_removal, survey.removed or ())
    if format_name == "svg":
        return defused(svg_image(pages))
    if format_name == "markdown":
        text = "\n".join(map(markdown_page, pages))
    else:
        terminal = Terminal(
            display.width, has_color=display.has_color, cuts_names=not display.is_verbose
        )
        text = "\n".join(terminal.page(page, titles(page.title)) for page in pages)
    return defused(text if display.has_unicode else text.translate(ASCII_SIGNS))


def _page(shown: Shown, is_verbose: bool, picture_rows: int) -> Page:
    difference = shown.difference
    if difference and (measured := difference.measured):
        return describe_conversion(
            shown, difference, measured, is_verbose=is_verbose, picture_rows=picture_rows
        )
    if difference:
        return describe_difference(shown, difference, is_verbose=is_verbose)
    return summarize(shown, is_verbose=is_verbose, picture_rows=picture_rows)


def _json(survey: Survey) -> str:
    models, errors, removed = overview(survey)
    listed = [_plain(model) for model in models]
    for model, shown in zip(listed, survey.models, strict=True):
        if shown.difference is None:
            del model["against"], model["changes"], model["setting_changes"], model["fidelity"]
    document = {"version": 1, "models": listed, "errors": errors}
    if survey.removed is not None:
        document["removed"] = removed
    return json.dumps(document) + "\n"


def _plain(value: Any) -> Any:
    """JSON has no NaN and no infinity, so they are unknown."""
    if isinstance(value, float):
        return value if isfinite(value) else None
    if not isinstance(value, tuple | list):
        return value
    members = [_plain(each) for each in value]
    names = getattr(value, "_fields", None)
    return dict(zip(names, members, strict=True)) if names else members
