"""No-break spaces, which come with text that was pasted from a page or a chat.

YAML takes one for a letter. As indentation it breaks the file, or quietly renames a key.
"""

import re
from bisect import bisect_right

import yaml

from qlint.api import Unreadable
from qlint.syntax.yaml.events import event_span, events

NO_BREAK_SPACE = re.compile("[\u00a0\u2007\u202f]")


def refuse_no_break_spaces(text: str) -> None:
    """One may stand inside a string or a comment, and nowhere else."""
    try:
        stream = events(NO_BREAK_SPACE.sub(" ", text))
        scalars = [event for event in stream if isinstance(event, yaml.ScalarEvent)]
    except Unreadable:
        return  # the file has another fault, which its own parse will name
    starts = [event_span(scalar)[0] for scalar in scalars]
    for space in NO_BREAK_SPACE.finditer(text):
        offset = space.start()
        index = bisect_right(starts, offset) - 1
        end = event_span(scalars[index])[1] if index >= 0 else 0
        if offset < end:
            continue
        before = text[max(end, text.rfind("\n", end, offset)) : offset]
        ends_prose = index >= 0 and " " in scalars[index].value and not before.strip(" \u00a0")
        if "#" not in before and not ends_prose:
            raise Unreadable(
                f"this is a no-break space (U+{ord(space[0]):04X}), which YAML takes for a letter",
                help="replace it with a plain space",
                span=space.span(),
            )
