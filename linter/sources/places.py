"""Which source each of the user's paths lies in."""

from collections.abc import Iterable, Iterator

from qlint.errors import UsageError
from qlint.sources.source import Progress, Source

REMOTE_PREFIX = "hf://"


def open_places(
    arguments: Iterable[str], local: Source, progress: Progress | None = None, *, deep: bool = False
) -> Iterator[tuple[Source, list[str]]]:
    """The local paths together, and then each repository on the Hub, which is listed once."""
    arguments = list(arguments)
    for each in arguments:
        refuse_url(each)
    remote = [each for each in arguments if each.startswith(REMOTE_PREFIX)]
    if len(remote) < len(arguments) or not arguments:
        yield local, [each for each in arguments if not each.startswith(REMOTE_PREFIX)]
    if not remote:
        return
    from qlint.sources.hub.address import parse_address
    from qlint.sources.hub.source import Hub

    addresses = [parse_address(each) for each in remote]
    for root in dict.fromkeys(address.root for address in addresses):
        members = [address for address in addresses if address.root == root]
        hub = Hub(members[0], progress, deep=deep)
        yield hub, [hub.path_of(address) for address in members]


def refuse_url(argument: str) -> None:
    if not argument.startswith(("https://", "http://")):
        return
    from qlint.sources.hub.address import address_of_page

    address = address_of_page(argument)
    advice = f"write {address}" if address else "name a path, or a model as hf://OWNER/NAME"
    raise UsageError(f"a URL cannot be checked: {advice}")
