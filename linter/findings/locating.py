"""Making findings of the problems that are left."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from qlint.api import Path, Problem, Related
from qlint.api.wording import printable, shorten
from qlint.findings.grouping import Group
from qlint.findings.places import Place, Request, find_places
from qlint.loading.manifest import Manifest
from qlint.results import Edit, Finding, RelatedPlace

_LONGEST_MESSAGE = 900


def locate(
    manifest: Manifest,
    groups: Iterable[Group],
    edits: Mapping[Path, Edit],
    label: Callable[[str], str],
) -> list[Finding]:
    """`edits` are those that `--fix` would make in the manifest."""
    groups = list(groups)
    by_file: dict[str | None, set[Request]] = defaultdict(set)
    for shown, _ in groups:
        for request in (_request(shown.problem), *map(_request, shown.problem.related)):
            by_file[request.file].add(request)
    places: dict[Request, Place] = {}
    for file, requests in by_file.items():
        places |= _places_in(manifest, file, requests)

    def path_of(file: str | None) -> str:
        return label(manifest.neighbours.path(file))

    return [_finding(group, places, edits, path_of) for group in groups]


def _request(place: Problem | Related) -> Request:
    return Request(place.file, place.at, isinstance(place, Problem) and place.on_key, place.span)


def _places_in(manifest: Manifest, file: str | None, asked: set[Request]) -> dict[Request, Place]:
    if file is None or file == manifest.context.name:
        places = find_places(manifest.document, asked)
    else:
        places = find_places(manifest.neighbours.document(file), asked)
    if manifest.is_private_file(file):
        return {request: place._replace(excerpt=None) for request, place in places.items()}
    return places


def _tidy(text: str) -> str:
    return shorten(printable(text[: 4 * _LONGEST_MESSAGE]), _LONGEST_MESSAGE)


def _finding(
    group: Group,
    places: Mapping[Request, Place],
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
        message=_tidy(problem.message),
        help=_tidy(problem.help) if problem.help else None,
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


def _related(related: Related, place: Place, path: str) -> RelatedPlace:
    return RelatedPlace(
        path=path,
        line=place.line,
        column=place.column,
        end_line=place.line,
        end_column=place.end_column,
        message=_tidy(related.message),
        excerpt=place.excerpt,
        byte_range=place.byte_range,
    )
