"""`hf://[models/]OWNER/NAME[@REVISION][/PATH]`."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from qlint.errors import UsageError

_NAME = r"\w[\w.-]*"
# The Hub's own references have slashes. In any other revision, a slash is written %2F.
_REVISION = r"refs/(?:pr/\d+|convert/[\w.-]+)|[^/]+"
_ADDRESS = re.compile(
    rf"hf://(?:models/)?({_NAME}/{_NAME})(?:@({_REVISION}))?(?:/(.*))?", re.DOTALL
)
_PAGE = re.compile(
    rf"https?://(?:www\.)?(?:huggingface|hf)\.co/(?!datasets/|spaces/)({_NAME}/{_NAME})"
    rf"(?:/(?:tree|blob|resolve|raw|blame|commit)/({_REVISION})(?:/(.*))?|/.*)?",
    re.IGNORECASE,
)


class Address(NamedTuple):
    repository: str
    #: As it was written. None for the default branch.
    revision: str | None
    path: str

    @property
    def root(self) -> str:
        return f"hf://{self.repository}" + (f"@{self.revision}" if self.revision else "")

    @property
    def reference(self) -> str:
        return unquote(self.revision or "main")


def parse_address(argument: str) -> Address:
    match = _ADDRESS.fullmatch(argument)
    if match is None or ".." in (match[3] or "").split("/"):
        raise UsageError(f"{argument} is not of the form hf://OWNER/NAME[@REVISION][/PATH]")
    return Address(match[1], match[2], (match[3] or "").strip("/"))


def address_of_page(url: str) -> str | None:
    """The `hf://` form of a model's page, as a browser shows it."""
    match = _PAGE.fullmatch(re.split("[?#]", url)[0])
    if match is None:
        return None
    revision = None if match[2] == "main" else match[2]
    address = Address(match[1].removesuffix(".git"), revision, unquote(match[3] or "").strip("/"))
    return f"{address.root}/{address.path}" if address.path else address.root
