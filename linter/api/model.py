"""What a dialect builds from a document."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from qlint.api.architecture import Description
from qlint.api.dtypes import DTYPES, DTypeNames
from qlint.api.inventory import Dimensions, Inventory, Item, Role, count_elements
from qlint.api.packing import PackedWeight
from qlint.api.problems import Severity
from qlint.api.tokenizer import Host
from qlint.api.views import (
    BlockLayout,
    Encoding,
    EncodingPair,
    Grouping,
    Payload,
    Shard,
    Tally,
    Tensor,
)

if TYPE_CHECKING:
    from qlint.api.context import Context

Whole = Literal["model", "adapter"]


class Model:
    """Set the views that the format has, and the shared rules apply to them."""

    tensors: Sequence[Tensor] = ()
    shards: Sequence[Shard] = ()
    blocks: Sequence[BlockLayout] = ()
    pairs: Sequence[EncodingPair] = ()
    payloads: Sequence[Payload] = ()
    #: For scales that are written out, one for each channel or block.
    groupings: Sequence[Grouping] = ()
    #: Tensors whose names repeat from layer to layer, for the layer rules.
    layered: Sequence[Tensor] = ()
    #: True to have the layer rules go by the inventory, in place of `layered`.
    has_uniform_layers: bool = False
    dtypes: DTypeNames = DTypeNames()
    #: False if an entry was left out, so that rules about totals and absences keep quiet.
    complete: bool = True
    #: Neighbours that are manifests too, and are checked whenever this one is.
    members: Sequence[str] = ()
    #: True if payload paths may start from a parent of the manifest's folder.
    payloads_from_parents: bool = False
    #: True if the manifest never ships without its payloads, so their absence always counts.
    needs_payloads: bool = False
    #: A regular expression for the names that the format's writers give to payloads.
    payload_names: str | None = None
    #: True if the manifest's own totals prove that no entry is lost.
    is_whole: bool = False
    #: False if a dimension of zero deserves a warning.
    allows_empty: bool = True
    #: What the default inventory takes the tensors for.
    role: Role = "unknown"
    #: Default severities that differ in this dialect, by rule id.
    severities: Mapping[str, Severity] = {}

    def encodings(self) -> Iterable[Encoding]:
        """A method, so that a file with millions of them need not hold them twice."""
        return ()

    def doubtful_encodings(self) -> Iterable[Encoding]:
        """For the rules on single values. A model may leave out those that it knows are sound."""
        return self.encodings()

    def value_files(self, context: "Context") -> Iterable[str]:
        """The files whose values `--deep` reads. A plain run says that it left them unread."""
        return (file for shard in self.shards for file in shard.files)

    def inventory(self, context: "Context") -> Inventory:
        """Rules ask `context.inventory(model)`, which calls this once."""
        encodings = {encoding.at: encoding for encoding in self.encodings()}
        homes = {
            tensor.at: shard
            for shard in self.shards
            if len(shard.files) == 1
            for tensor in shard.tensors
        }
        items = [
            self.item(tensor, homes.get(tensor.at), encodings.get(tensor.at))
            for tensor in self.tensors or self.layered
        ]
        return Inventory(items, complete=self.complete)

    def loaded_as(self, context: "Context") -> Whole | None:
        """What a loader takes these tensors for all of. None for a part, or if that is unknown."""
        return None

    def describe_architecture(self, context: "Context") -> Description | None:
        """What the model claims to be, for the rules that hold it to a table."""
        return None

    def describe_host(self, context: "Context") -> Host | None:
        """None if a tokenizer beside this manifest is no concern of it."""
        return None

    def packed_weights(self, context: "Context") -> Iterable[PackedWeight]:
        """The weights that a quantizer has split up. A sound one may stand for its like."""
        return ()

    def packed_in_floats(self, context: "Context") -> Collection[str]:
        """The tensors whose float dtype only carries packed bits."""
        return ()

    def sets_apart(self, name: str, context: "Context") -> bool:
        """Whether its settings explain why a tensor is absent, or unlike that of other layers."""
        return False

    def file_of(self, tensor: Tensor, context: "Context") -> str | None:
        """The neighbour that a tensor's paths lie in, when it is not the manifest itself."""
        return None

    def tally(self, context: "Context") -> Tally:
        """What else shows whether a tensor is lost, which `--fix` must rule out."""
        return Tally()

    def item(
        self, tensor: Tensor, shard: Shard | None = None, encoding: Encoding | None = None
    ) -> Item:
        """What the views say of a tensor. `shard` is the range of one file that holds it."""
        shape: Dimensions | None = tensor.shape
        if tensor.shape and min(tensor.shape) < 0:
            shape = tuple(None if size < 0 else size for size in tensor.shape)
        dtype = self.dtypes.get(tensor.dtype) if tensor.dtype else None
        stored = DTYPES[tensor.stored_as] if tensor.stored_as else dtype
        nbytes = tensor.nbytes
        if nbytes is None and stored and (elements := count_elements(shape)) is not None:
            nbytes = stored.nbytes(elements)
        if encoding and encoding.scale is None and encoding.zero_point is None:
            encoding = None
        is_placed = shard is not None and tensor.offset is not None
        return Item(
            name=tensor.name,
            role=self.role,
            written=tensor,
            shape=shape,
            dtype=dtype,
            nbytes=nbytes,
            encoding=encoding,
            payload=shard.files[0] if shard else None,
            start=shard.start + (tensor.offset or 0) if shard and is_placed else None,
        )


class Orphan(Model):
    """The model of a dialect's `anchor` file when its folder has no manifest."""
