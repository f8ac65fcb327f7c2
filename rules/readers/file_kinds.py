"""What a file really is, when it is not what its name says."""

import re

from qlint.api import Document, FileState, Neighbours, Unreadable

COPY_AGAIN = "copy or download the file again"

_OPENINGS = {
    rb"\s*<(?i:!doctype|html|\?xml)": "a web page",
    rb"PK\x03\x04": "a zip archive, as torch.save writes",
}


def describe_other_kind(head: bytes) -> str | None:
    """Such as "a web page", for "the file is a web page, not ..."."""
    for opening, description in _OPENINGS.items():
        if re.match(opening, head):
            return description
    return None


def unfetched(state: FileState, payloads: str, stand_in: str) -> Document:
    """What a reader returns for a pointer. `stand_in` names the dialect's own `Unfetched`."""
    document = Document(None)
    document.parsed = False
    document.stand_in = stand_in
    # Under "require" a rule reports it, once it is known that no other manifest does.
    if payloads not in ("present", "require"):
        size = f" to {state.size} bytes" if state.has_size else ""
        failure = Unreadable(
            f"the file is a {state.keeper} pointer{size}, so its header was not checked",
            rule="lfs-pointer",
            help=f"run `{state.fetch_command}`",
        )
        document.faults = [failure.raised]
    return document


def whole_manifest(name: str, neighbours: Neighbours, check: str) -> bytes:
    """For a reader that needs all of its file. Raises `Unreadable` if that is too large."""
    raw = neighbours.whole(name, check)
    if raw is None:
        raise Unreadable(
            f"the file has {neighbours.state(name).size} bytes, which is past the limit",
            rule="input-too-large",
            help="raise max-manifest-mib in the configuration",
        )
    return raw
