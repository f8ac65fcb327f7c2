"""A binary file, manifest and payload in one, that is only a pointer of Git LFS or git-annex."""

from qlint.api import Context, Document, FileState, Inventory, Model, Unreadable
from qlint.rules.analysis.presence import pointers_cause


class Unfetched(Model):
    """Its tensors are unknown. Its size and the files beside it can still be checked."""

    complete = False

    def __init__(self, context: Context) -> None:
        state = context.neighbours.state(context.name)
        context.skip("payload-pointers", pointers_cause(state), "content checks")

    def inventory(self, context: Context) -> Inventory:
        return Inventory((), complete=False)


def unfetched(state: FileState, payloads: str, stand_in: str) -> Document:
    """What a reader returns for a pointer. `stand_in` names the dialect's own `Unfetched`."""
    document = Document(None)
    document.parsed = False
    document.stand_in = stand_in
    if payloads != "present":
        size = f" to {state.size} bytes" if state.has_size else ""
        failure = Unreadable(
            f"the file is a {state.keeper} pointer{size}, so its header was not checked",
            rule="payload-not-downloaded" if payloads == "require" else "lfs-pointer",
            help=f"run `{state.fetch_command}`",
        )
        document.faults = [failure.raised]
    return document
