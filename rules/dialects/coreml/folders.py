"""Rules about the folders that hold a model: a package, or what the compiler makes of it."""

import posixpath
from collections.abc import Iterator

from qlint.analysis.payloads import is_local, is_there
from qlint.api import Context, Orphan, Path, Problem, quote, rule
from qlint.rules.checks.folder.rules import folder_incomplete, manifest_missing
from qlint.rules.dialects.coreml import COMPILED_DATA, PACKAGE_MANIFEST, PROGRAM_TEXT
from qlint.rules.dialects.coreml.model import PACKAGE_FOLDER, CoreMl

_MANIFEST = PACKAGE_MANIFEST.name
_ENTRIES, _ROOT = "itemInfoEntries", "rootModelIdentifier"
_USUAL_FOLDER = "Data/com.apple.CoreML"
_USUAL_MODEL = "com.apple.CoreML/model.mlmodel"


class Package(Orphan):
    """The list of a package's items. The model is the one that it names as its root."""

    def __init__(self, context: Context) -> None:
        #: By identifier, the path of each item from the package's folder.
        self.items: dict[str, str] = {}
        self.root: str | None = None
        neighbours = context.neighbours
        if not _is_package(context):
            return
        data = neighbours.data(_MANIFEST, "package")
        is_file = neighbours.state(_MANIFEST).kind == "file"
        faulty = neighbours.validate(PACKAGE_MANIFEST) if is_file else []
        if data is not None and set(faulty) <= {("fileFormatVersion",)}:
            self.items = {key: entry["path"] for key, entry in data[_ENTRIES].items()}
            self.root = data[_ROOT]
        path = self.items.get(self.root or "", _USUAL_MODEL)
        if is_local(path) and neighbours.state(f"Data/{path}").kind in ("file", "pointer"):
            self.members = [posixpath.normpath(f"Data/{path}")]


def _is_package(context: Context) -> bool:
    """Other programs use the manifest's name too."""
    neighbours = context.neighbours
    if neighbours.names(_USUAL_FOLDER):
        return True
    is_file = neighbours.state(_MANIFEST).kind == "file"
    return is_file and f'"{_ENTRIES}"'.encode() in neighbours.read(_MANIFEST, 0, 4096)


@rule("package-item-missing", "error", topic="folder", on=Package)
def package_item_missing(package: Package, context: Context) -> Iterator[Problem]:
    """The `Manifest.json` of a Core ML package names an item that the package does not have.

    coremltools refuses the package. A model without large weights is saved with an empty `weights`
    folder, which Git drops: put a placeholder file into it.

    Example m.mlpackage/Manifest.json:
        {"fileFormatVersion": "1.0.0", "rootModelIdentifier": "a", "itemInfoEntries": {
          "a": {"path": "com.apple.CoreML/model.mlmodel"},
          "b": {"path": "com.apple.CoreML/weights"}}}
    Example m.mlpackage/Data/com.apple.CoreML/model.mlmodel:
        {"specification_version": 4, "network": {}}
    Example m.mlpackage/Data/com.apple.CoreML/weights/.gitkeep:
      + <0 bytes>
    """
    if package.root is not None and package.root not in package.items:
        message = f"the root model {quote(package.root)} is not among the package's items"
        yield Problem((_ROOT,), message, file=_MANIFEST, subject="root")
        return
    # Without its model, a package has no use for the rest.
    keys = package.items if package.members else package.items.keys() & {package.root}
    for key in keys:
        at: Path = _ENTRIES, key, "path"
        path = package.items[key]
        name = posixpath.normpath(f"Data/{path}")
        advice = "add it, or save the model again"
        if key == package.root:
            if package.members:
                continue
        elif (
            (is_local(path) and is_there(name, context))
            or context.payloads == "skip"
            or _holds_payloads(name, package, context)
        ):
            continue
        elif name.endswith("/weights"):
            advice = "if the folder was empty, Git has dropped it: put a placeholder file into it"
        message = f"the package lacks its item {quote(path)}"
        yield Problem(at, message, advice, file=_MANIFEST, subject=path)


def _holds_payloads(folder: str, package: Package, context: Context) -> bool:
    """The model then reports the very files that it lacks."""
    (root,) = package.members
    model = context.neighbours.peek(root)
    paths = (
        (posixpath.join(posixpath.dirname(root), each.path) for each in model.payloads)
        if model
        else ()
    )
    return any(path.startswith(f"{folder}/") for path in paths)


@manifest_missing.also(on=CoreMl)
def package_without_manifest(model: CoreMl, context: Context) -> Iterator[Problem]:
    is_packaged = context.name in context.neighbours.names(PACKAGE_FOLDER + _USUAL_FOLDER)
    if is_packaged and not is_there(PACKAGE_FOLDER + _MANIFEST, context):
        message = f"the package of this model has no {_MANIFEST}"
        yield Problem((), message, "add it, or save the model again", subject="manifest")


@manifest_missing.also(on=Orphan)
def compiled_without_program(orphan: Orphan, context: Context) -> Iterator[Problem]:
    names = context.neighbours.names()
    if context.name != COMPILED_DATA or "weights" not in names:
        return
    # A compiled network has Espresso files, and a compiled pipeline a folder for each stage.
    if not any(".espresso." in name or name == "model0" for name in names):
        yield Problem(
            (),
            f"this compiled model has weights, but no {PROGRAM_TEXT}",
            help="copy or download the whole folder: a filter on file names may have dropped it",
            subject="manifest",
        )


@folder_incomplete.also(on=CoreMl)
def compiled_without_data(model: CoreMl, context: Context) -> Iterator[Problem]:
    is_compiled = context.name.lower() == PROGRAM_TEXT
    if is_compiled and context.payloads != "skip" and not is_there(COMPILED_DATA, context):
        yield Problem(
            (),
            f"there is no {COMPILED_DATA} beside this program",
            help="copy or download the whole compiled folder",
            subject=COMPILED_DATA,
        )
