"""What to say of the tensor under the cursor."""

from qlint.api import Item, Region, Skipped
from qlint.api.wording import readable
from qlint.discovery.arguments import named_job
from qlint.workspace import Workspace


def describe_tensor_at(workspace: Workspace, path: str, offset: int) -> str | None:
    try:
        manifests = workspace.load(named_job(path, workspace.source))
    except (Skipped, OSError):
        return None
    for manifest in manifests:
        if manifest.model is None:
            continue
        items = manifest.context.inventory(manifest.model).items
        by_name = {item.name: item for item in items}
        # An index's own entries name tensors whose sizes are written in its shards.
        places = {
            tensor.at: by_name[tensor.name]
            for tensor in manifest.model.tensors
            if tensor.name in by_name
        }
        places.update({item.written.at: item for item in items if item.file is None})
        for at, region in manifest.document.locate(places).items():
            if _holds(region, offset):
                return _describe(places[at])
    return None


def _holds(region: Region, offset: int) -> bool:
    start = region.key[0] if region.key else region.start
    return start <= offset < region.end


def _describe(item: Item) -> str:
    kind = [item.role, item.dtype.name if item.dtype else ""]
    if item.shape is not None:
        kind.append(f"[{', '.join('?' if size is None else str(size) for size in item.shape)}]")
    lines = [item.name, " ".join(filter(None, kind))]
    if item.elements is not None:
        lines.append(f"elements: {item.elements}")
    if item.nbytes is not None:
        lines.append(f"bytes: {item.nbytes}")
    start = item.written.offset if item.start is None else item.start
    if start is not None and item.nbytes is not None:
        where = f" of {item.payload}" if item.payload else ""
        lines.append(f"byte range: {start} to {start + item.nbytes}{where}")
    elif item.payload:
        lines.append(f"in {item.payload}")
    if item.measured:
        lines.append(f"measured: {item.measured[0]:g} to {item.measured[1]:g}")
    if item.encoding and isinstance(item.encoding.scale, int | float):
        lines.append(f"scale: {item.encoding.scale}")
    return "\n".join(map(readable, lines))
