"""Requests to the Hub, each bounded in time, size and retries.

They go through the session of `huggingface_hub`, and so use its token, endpoint, proxy and offline
settings. Its own listing and download functions are not used: they can wait without limit.
"""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urljoin

from qlint.errors import SourceError, UsageError
from qlint.sources.hub.address import Address
from qlint.version import __version__

try:
    from huggingface_hub import constants, get_session, get_token, hf_hub_url, logging
    from huggingface_hub.errors import OfflineModeIsEnabled
except ImportError:
    raise UsageError(
        'hf:// needs the extra "hub": run `pip install ".[hub]"` in a clone of qlint, '
        'or `pip install "huggingface_hub>=1.0"` beside it'
    ) from None

T = TypeVar("T")

_LOG = logging.get_logger("huggingface_hub.qlint")

_PAUSES = (0.5, 1.0, 2.0)
#: The Hub counts requests in windows of five minutes.
_LONGEST_PAUSE = 301.0
#: How often a download may be cut, besides once for each `_SLOWEST` bytes that arrived.
_FREE_CUTS = 100
_LONGEST_SILENCE = 15
#: Bytes a second. A slower answer is taken for one that will never end.
_SLOWEST = 10_000
_LARGEST_PAGE = 32 << 20
_MOST_PAGES = 1000
_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"


class ListedFile(NamedTuple):
    size: int
    #: It may be empty, or masked for a gated repository.
    digest: str


def _listed_file(entry: Any) -> ListedFile:
    """The `oid` of a file in Git LFS is that of its pointer."""
    return ListedFile(int(entry["size"]), str((entry.get("lfs") or entry).get("oid", "")))


class _Passing(Exception):
    """A failure that another attempt may get past."""

    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause


def _pause_asked_for(headers: Mapping[str, str]) -> float:
    """`RateLimit` gives the requests that remain, and the whole seconds until there are more."""
    if used_up := re.search(r";\s*r\s*=\s*0\s*;\s*t\s*=\s*([0-9]+)", headers.get("ratelimit", "")):
        return float(used_up[1]) + 1
    stated = headers.get("retry-after", "")
    return float(stated) if stated.isdecimal() else 0


class Client:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._api = f"{constants.ENDPOINT}/api/models/{address.repository}"
        self._headers = {"User-Agent": f"qlint/{__version__}", "Accept-Encoding": "identity"}
        if not constants.HF_HUB_DISABLE_IMPLICIT_TOKEN and (token := get_token()):
            self._headers["Authorization"] = f"Bearer {token}"
        self._silence = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _LONGEST_SILENCE)
        self.commit = self._pin()

    def _pin(self) -> str:
        revision = quote(self._address.reference, safe="")
        info, _ = self._retrying(lambda: self._page(f"{self._api}/revision/{revision}"))
        commit = info.get("sha") if isinstance(info, dict) else None
        if not isinstance(commit, str):
            raise self._failure("the server's answer names no commit")
        return commit

    def list_files(self) -> dict[str, ListedFile]:
        """By their paths in the repository."""
        files: dict[str, ListedFile] = {}
        url: str | None = f"{self._api}/tree/{quote(self.commit, safe='')}?recursive=true"
        for _ in range(_MOST_PAGES):
            if url is None:
                return files
            entries, url = self._retrying(partial(self._page, url))
            try:
                files |= {str(e["path"]): _listed_file(e) for e in entries if e["type"] == "file"}
            except (AttributeError, KeyError, TypeError, ValueError):
                raise self._failure("the server's answer is no list of files") from None
        raise self._failure(f"its list of files has more than {_MOST_PAGES} pages")

    def _page(self, url: str) -> tuple[Any, str | None]:
        with self._get(url, {}, subject=None) as response:
            body = bytearray()
            for chunk in self._timed(response):
                body += chunk
                if len(body) > _LARGEST_PAGE:
                    raise self._failure("the server's answer is too long for a listing")
            link = response.links.get("next", {}).get("url")
        following = urljoin(url, link) if link else None
        if following and not following.startswith(f"{constants.ENDPOINT}/"):
            # A mirror may link to the Hub itself, where its token must not go.
            following = f"{url.partition('?')[0]}?{following.partition('?')[2]}"
        try:
            return json.loads(body), following
        except (ValueError, RecursionError):
            raise self._failure("the server's answer is not JSON") from None

    def read(self, path: str, start: int, end: int, size: int) -> Iterator[bytes]:
        """A range of a file of `size` bytes, in pieces. A cut connection is taken up again."""
        url = hf_hub_url(self._address.repository, path, revision=self.commit)
        pauses = iter(_PAUSES)
        first, cuts = start, 0
        while start < end:
            resumed_at = start
            try:
                wanted = {"Range": f"bytes={start}-{end - 1}"}
                with self._get(url, wanted, subject=path) as response:
                    self._require_range(response, path, start, end, size)
                    for chunk in self._timed(response, is_timed=end - start <= _LARGEST_PAGE):
                        piece = chunk[: end - start]
                        start += len(piece)
                        yield piece
                        if len(piece) < len(chunk):
                            break
                if start < end:
                    raise _Passing(f"the connection was cut in {path}")
            except _Passing as failure:
                if start == resumed_at:
                    self._pause(failure, pauses)
                    continue
                pauses = iter(_PAUSES)
                cuts += 1
                if cuts > _FREE_CUTS + (start - first) / _SLOWEST:
                    raise self._failure(f"the connection is cut too often in {path}") from None

    def _require_range(self, response: Any, path: str, start: int, end: int, size: int) -> None:
        stated = response.headers.get("content-range", "")
        is_whole = response.status_code == 200
        served = response.headers.get("content-length", "") if is_whole else stated.split("/")[-1]
        # A mirror may list the size of a file, and serve its pointer.
        if served.isdecimal() and served != str(size):
            raise self._failure(f"{path} is listed with {size} bytes, but served with {served}")
        if is_whole and (start, end) == (0, size):
            return
        if response.status_code != 206 or not stated.startswith(f"bytes {start}-"):
            raise self._failure(f"the server ignores ranges, and would send all of {path}")

    def _timed(self, response: Any, *, is_timed: bool = True) -> Iterator[bytes]:
        """A long stream is not timed, since it waits for whoever reads it."""
        began, received = time.monotonic(), 0
        for chunk in response.iter_bytes():
            received += len(chunk)
            if is_timed and time.monotonic() - began > self._silence + received / _SLOWEST:
                raise self._failure("the server is too slow")
            yield chunk

    @contextmanager
    def _get(self, url: str, headers: dict[str, str], subject: str | None) -> Iterator[Any]:
        """No text of the library's is passed on: some of its messages hold the token."""
        try:
            with get_session().stream(
                "GET", url, headers=self._headers | headers, timeout=self._silence
            ) as response:
                if response.status_code >= 300:
                    raise self._refusal(response, subject)
                yield response
        except (SourceError, _Passing):
            raise
        except OfflineModeIsEnabled:
            raise self._failure("offline mode is on (HF_HUB_OFFLINE)") from None
        except Exception as error:
            kind = type(error).__name__
            if "Timeout" in kind:  # it has taken long enough
                raise self._failure(f"no answer within {self._silence} seconds") from None
            if kind == "LocalProtocolError":
                raise self._failure("the token has characters that cannot be sent") from None
            was_reached = kind not in ("ConnectError", "ProxyError")
            cause = "the connection was cut" if was_reached else "the Hub cannot be reached"
            raise _Passing(f"{cause} ({kind})") from None

    def _refusal(self, response: Any, subject: str | None) -> Exception:
        status, code = response.status_code, response.headers.get("x-error-code")
        if status == 429:
            pause = _pause_asked_for(response.headers)
            return _Passing(f"the Hub's rate limit is reached: wait, or {_LOG_IN}", pause)
        if status >= 500:
            pause = _pause_asked_for(response.headers)
            return _Passing(f"the server failed with status {status}", pause)
        if code == "GatedRepo":
            return self._failure(f"it is gated: accept its terms on its page, and {_LOG_IN}")
        if code == "RevisionNotFound":
            return self._failure(f"it has no revision {self._address.reference}")
        if subject is not None:
            return self._failure(f"the server refuses {subject} with status {status}")
        if status in (401, 403, 404):
            is_sure = code == "RepoNotFound" or self._address.revision is None
            what = "repository" if is_sure else "repository or revision"
            return self._failure(f"there is no such {what}; if it is private, {_LOG_IN}")
        return self._failure(f"the server refuses with status {status}")

    def _retrying(self, attempt: Callable[[], T]) -> T:
        pauses = iter(_PAUSES)
        while True:
            try:
                return attempt()
            except _Passing as failure:
                self._pause(failure, pauses)

    def _pause(self, failure: _Passing, pauses: Iterator[float]) -> None:
        pause = next(pauses, None)
        if pause is None or failure.pause > _LONGEST_PAUSE:
            raise self._failure(str(failure)) from None
        if failure.pause > _LONGEST_SILENCE:
            _LOG.warning("The Hub asks for a pause: waiting %d seconds.", failure.pause)
        time.sleep(max(pause, failure.pause))

    def _failure(self, cause: str) -> SourceError:
        return SourceError(f"cannot read {self._address.root}: {cause}")
