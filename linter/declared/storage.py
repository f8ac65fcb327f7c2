"""Which file holds each tensor, and where: the shards and payloads of a declared model."""

import posixpath
from collections import defaultdict

from qlint.analysis.byte_layout import ByteLayout, analyse_shard
from qlint.analysis.payloads import is_local
from qlint.analysis.sizes import taken_bytes
from qlint.api import Context, Model, Path, Payload, Problem, Related, Shard, Tensor, quote, show
from qlint.declared.entries import Entries, TensorEntry

#: What all the tensors of a file or a container must agree on.
_KEYS_OF_A_FILE = ("file-size", "sha256", "md5", "alignment", "start")


class Storage:
    def __init__(self, entries: Entries, model: Model, context: Context) -> None:
        self.shards: list[Shard] = []
        self.payloads: list[Payload] = []
        self.faults: list[Problem] = []
        self._model = model
        self._context = context
        containers: dict[Path, list[TensorEntry]] = defaultdict(list)
        files: dict[str, list[TensorEntry]] = defaultdict(list)
        for entry in entries.usable:
            if "file" in entry.values:
                files[posixpath.normpath(entry.get("file"))].append(entry)
            elif "offset" in entry.table.lookups:
                containers[entry.at[:-1]].append(entry)
        damaged = {at[:-1] for _, at in entries.unusable}
        for at, members in containers.items():
            name = "/".join(map(str, at)) or "the file"
            self.shards.append(self._shard(name, at, members, is_complete=at not in damaged))
        # Nothing tells which file an unusable entry belongs to.
        is_complete = not any("file" in table.lookups for table, _ in entries.unusable)
        for members in files.values():
            for users in _separate_uses(members):
                self._add_file(users, is_complete=is_complete)

    def _shard(
        self, name: str, at: Path, members: list[TensorEntry], *, is_complete: bool
    ) -> Shard:
        stating = {key: self._first_to_state(key, members) for key in _KEYS_OF_A_FILE}
        sized = stating["file-size"]
        is_lost = (each.tensor.offset is None and "offset" in each.values for each in members)
        return Shard(
            name,
            at,
            [each.tensor for each in members if each.tensor.offset is not None],
            size=sized.integer("file-size"),
            size_at=sized.place("file-size") if "file-size" in sized.values else None,
            complete=is_complete and not any(is_lost),
            alignment=stating["alignment"].integer("alignment") or 1,
            first_offset=stating["start"].integer("start") or 0,
            shares_ranges=any(each.table.is_shared for each in members),
            is_fixable=all(map(_is_written_in_bytes, members)),
        )

    def _first_to_state(self, key: str, members: list[TensorEntry]) -> TensorEntry:
        first, *others = _stating(key, members)
        for other in others:
            if other.get(key) != first.get(key):
                message = (
                    f"the {key} is {show(other.get(key))}, but {quote(first.tensor.name)} "
                    f"has {show(first.get(key))} for the same data"
                )
                related = (Related(first.place(key), "the other value"),)
                self.faults.append(Problem(other.place(key), message, related=related))
                break
        return first

    def _add_file(self, members: list[TensorEntry], *, is_complete: bool) -> None:
        path, at = members[0].get("file"), members[0].place("file")
        name, on_disk = self._look_for(path)
        shard = self._shard(path, at, members, is_complete=is_complete)._replace(files=[name])
        if not any("offset" in each.values for each in members):
            shard = self._in_listed_order(shard, members)
        size = shard.size
        if size is None:
            size = self._implied_size(shard, on_disk)
            if size == on_disk:
                shard = shard._replace(size=size)
        self.shards.append(shard)
        md5, sha256 = (_stating(key, members)[0] for key in ("md5", "sha256"))
        payload = Payload(path, at, size, shard.size_at)
        if digest := md5.get("md5"):
            payload = payload._replace(md5=digest.removeprefix("md5:"), md5_at=md5.place("md5"))
        if digest := sha256.get("sha256"):
            digest = digest.removeprefix("sha256:")
            payload = payload._replace(sha256=digest, sha256_at=sha256.place("sha256"))
        self.payloads.append(payload)

    def _in_listed_order(self, shard: Shard, members: list[TensorEntry]) -> Shard:
        """Without offsets, a tensor is its whole file, or follows the one listed before it."""
        if shard.name.lower().endswith(".npy") and "start" not in members[0].values:
            self._skip_size("A .npy payload has a header of its own")
            return shard._replace(complete=False)
        placed: list[Tensor] = []
        end = shard.first_offset
        for entry in members[:1] if _names_own_file(members[0]) else members:
            size = taken_bytes(entry.tensor, self._model)
            if size is None and shard.size is None:
                self._skip_size("The size of a tensor is unknown")
            is_disputed = entry.tensor.nbytes not in (None, size, shard.padded(size or 0))
            if size is None or (is_disputed and len(members) > 1):
                return shard._replace(complete=False)
            placed.append(entry.tensor._replace(offset=shard.padded(end)))
            end = shard.padded(end) + size
        return shard._replace(tensors=placed, is_fixable=False)

    def _look_for(self, path: str) -> tuple[str, int | None]:
        """The file's name from the manifest's folder, and its size if it is there."""
        if self._context.payloads == "skip" or not is_local(path):
            return path, None
        neighbours = self._context.neighbours
        for base in ["", *neighbours.parents()] if self._model.payloads_from_parents else [""]:
            state = neighbours.state(base + path)
            if state.kind in ("file", "pointer") and state.has_size:
                return base + path, state.size
        return path, None

    def _implied_size(self, shard: Shard, on_disk: int | None) -> int | None:
        """Where the tensors end. The file has the say on padding, and on a misplaced last one."""
        if not shard.complete:
            return None
        layout = analyse_shard(shard._replace(size=on_disk), self._model, ByteLayout([], {}, set()))
        if layout.end is None:
            self._skip_size("The size of a tensor is unknown")
            return None
        ends = [layout.end]
        for fault in layout.breaks:
            if fault.tensor is layout.last and fault.kind in ("gap", "overlap"):
                ends.append(layout.end - (fault.tensor.offset or 0) + fault.expected)
        return on_disk if on_disk in (*ends, *map(shard.padded, ends)) else layout.end

    def _skip_size(self, cause: str) -> None:
        self._context.skip("payload-sizes", cause, "file size checks")


def _stating(key: str, members: list[TensorEntry]) -> list[TensorEntry]:
    """The entries that have a key, or else any one."""
    return [each for each in members if key in each.values] or members[:1]


def _names_own_file(entry: TensorEntry) -> bool:
    return entry.place("file")[: len(entry.at)] == entry.at and entry.values["file"].at is not None


def _separate_uses(members: list[TensorEntry]) -> list[list[TensorEntry]]:
    """Entries that each claim to be the whole file become payloads of their own, and so clash."""
    is_whole = all(_names_own_file(each) and "offset" not in each.values for each in members)
    if is_whole and not any(each.table.is_shared for each in members):
        return [[each] for each in members]
    return [members]


def _is_written_in_bytes(entry: TensorEntry) -> bool:
    """Whether `--fix` could write a number without a conversion, and without changing others."""
    if entry.table.offsets_in_elements or "elements" in entry.values:
        return False
    places = [entry.values[key].at for key in ("offset", "end", "nbytes") if key in entry.values]
    return all(at is not None and at[: len(entry.at)] == entry.at for at in places)
