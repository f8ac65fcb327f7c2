"""Making findings of the problems that are left."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Set
from typing import NamedTuple

from qlint.api import Document, Path, Problem, Region, Related
from qlint.api.wording import readable
from qlint.findings.grouping import Group
from qlint.loading.manifest import Manifest
from qlint.results import Edit, Excerpt, Finding, RelatedPlace
from qlint.syntax import lines
from qlint.syntax.json.regions import find_in_string
from qlint.syntax.text import TextDocument

_LONGEST_UNDERLINED_VALUE = 200


class _Request(NamedTuple):
    file: str | None
    at: Path
    on_key: bool
    span: tuple[int, int] | None
    within: tuple[int, int] | None = None


class _Place(NamedTuple):
    line: int = 1
    column: int = 1
    end_column: int = 1
    excerpt: Excerpt | None = None
    byte_range: tuple[int, int] | None = None


def locate(
    manifest: Manifest,
    groups: Iterable[Group],
    edits: Mapping[Path, Edit],
    label: Callable[[str], str],
) -> list[Finding]:
    """`edits` are those that `--fix` would make in the manifest."""
    groups = list(groups)
    by_file: dict[str | None, set[_Request]] = defaultdict(set)
    for shown, _ in groups:
        for request in (_request(shown.problem), *map(_request, shown.problem.related)):
            by_file[request.file].add(request)
    places: dict[_Request, _Place] = {}
    for file, requests in by_file.items():
        places |= _places_in(manifest, file, requests)

    def path_of(file: str | None) -> str:
        return label(manifest.neighbours.path(file))

    return [_finding(group, places, edits, path_of) for group in groups]


def _request(place: Problem | Related) -> _Request:
    if isinstance(place, Problem):
        return _Request(place.file, place.at, place.on_key, place.span, place.within)
    return _Request(place.file, place.at, False, place.span)


def _places_in(
    manifest: Manifest, file: str | None, asked: set[_Request]
) -> dict[_Request, _Place]:
    if file is None or file == manifest.context.name:
        places = _find_places(manifest.document, asked)
    else:
        places = _find_places(manifest.neighbours.document(file), asked)
    if manifest.is_private_file(file):
        return {request: place._replace(excerpt=None) for request, place in places.items()}
    return places


def _finding(
    group: Group,
    places: Mapping[_Request, _Place],
    edits: Mapping[Path, Edit],
    path_of: Callable[[str | None], str],
) -> Finding:
    graded, problem = group.shown, group.shown.problem
    place = places[_request(problem)]
    fixed = [each.problem for each in group.members if each.problem.fix is not None]
    own_edits = [edits[each.at] for each in fixed if each.file is None and each.at in edits]
    return Finding(
        path=path_of(problem.file),
        line=place.line,
        column=place.column,
        end_line=place.line,
        end_column=place.end_column,
        pointer=graded.pointer,
        rule=graded.rule,
        severity=graded.severity,
        message=readable(problem.message),
        help=readable(problem.help) if problem.help else None,
        related=tuple(
            _related(each, places[_request(each)], path_of(each.file)) for each in problem.related
        ),
        subject=graded.key.subject,
        occurrences=len(group.members),
        fixable=bool(own_edits),
        excerpt=place.excerpt,
        byte_range=place.byte_range,
        edits=tuple(own_edits),
    )


def _related(related: Related, place: _Place, path: str) -> RelatedPlace:
    return RelatedPlace(
        path=path,
        line=place.line,
        column=place.column,
        end_line=place.line,
        end_column=place.end_column,
        message=readable(related.message),
        excerpt=place.excerpt,
        byte_range=place.byte_range,
    )


def _find_places(document: Document | None, requests: Set[_Request]) -> dict[_Request, _Place]:
    if document is None or document.text == "":
        return dict.fromkeys(requests, _Place())
    regions = document.locate({request.at for request in requests if request.span is None})
    if document.text is None:
        return {
            request: _Place(byte_range=request.span or _bytes(regions[request.at], request.on_key))
            for request in requests
        }
    text = document.text
    spans = {
        request: request.span or _underlined(text, regions[request.at], request)
        for request in requests
    }
    extent = document.extent if isinstance(document, TextDocument) else None
    positions = lines.positions(text, (start for start, _ in spans.values()), extent)
    places = {}
    for request, (start, end) in spans.items():
        line, column = positions[start]
        end = lines.first_line_end(text, start, min(end, len(text)))
        excerpt = lines.excerpt(text, start, end, column)
        places[request] = _Place(line, column, column + max(end - start, 0), excerpt)
    return places


def _bytes(region: Region, on_key: bool) -> tuple[int, int]:
    return region.key if on_key and region.key else (region.start, region.end)


def _underlined(text: str, region: Region, request: _Request) -> tuple[int, int]:
    """One line at most: GitHub shows an alert only if all of its lines are in the diff."""
    start, end = region.start, region.end
    if request.within and text.startswith('"', start):
        return find_in_string(text, region, request.within)
    spans_lines = lines.first_line_end(text, start, end) < end
    is_long = spans_lines or end - start > _LONGEST_UNDERLINED_VALUE
    if region.key and (request.on_key or is_long or start == end):
        return region.key
    is_bracket = text[start : start + 1] in ("{", "[")
    return (start, start + 1) if is_long and is_bracket else (start, end)
