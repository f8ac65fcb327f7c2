"""A plugin for qlint 0.2.0. It uses all that docs/extending.md showed then, and must not be edited.

A crate is `CRT1`, one byte for the length of a JSON header, the header and its data. A `.crates`
file is JSON that lists crates. Both belong with the `crate-info.json` beside them. A tag is `TAG1`
and one byte for each dimension of its only tensor.
"""

from qlint.analysis import locate_payloads
from qlint.api import (
    BlockLayout,
    Cause,
    Context,
    Dialect,
    Document,
    DTypeNames,
    Encoding,
    EncodingPair,
    Fields,
    Item,
    JsonHeader,
    Model,
    Payload,
    Problem,
    Region,
    Related,
    Rule,
    SettingError,
    Shard,
    Skipped,
    Stage,
    Tensor,
    Unreadable,
    declare_rule,
    did_you_mean,
    dims,
    listing,
    plural,
    quote,
    rule,
    show,
)

INFO = "crate-info.json"
PARTS = ("parts",)
PREFIX_BYTES = 5
FIELDS = Fields(
    shape=("dims",),
    dtype=("type",),
    nbytes=("size",),
    offset=("at",),
    block_size=("block",),
    scale=("step",),
    zero_point=("zero",),
)


class Crate(Model):
    dtypes = DTypeNames(["int8"], {"half": "float16"})

    def __init__(self, context: Context):
        parts = context.members(PARTS)
        self.parts = {name: raw for name, raw in parts.items() if context.valid((*PARTS, name))}
        self.complete = len(self.parts) == len(parts)
        self.tensors = self.layered = [
            Tensor(
                name,
                (*PARTS, name),
                fields=FIELDS,
                shape=tuple(raw["dims"]),
                dtype=raw["type"],
                nbytes=raw["size"],
                offset=raw["at"],
            )
            for name, raw in self.parts.items()
        ]
        self.shards = [Shard("data", PARTS, self.tensors, complete=self.complete)]
        self.blocks = [
            BlockLayout(tensor, self.parts[tensor.name]["block"], -1)
            for tensor in self.tensors
            if "block" in self.parts[tensor.name]
        ]
        encodings = {each.name: each for each in self.encodings()}
        if "state_in" in encodings:
            self.pairs = [EncodingPair(encodings["state_in"], encodings["state_out"])]

    def encodings(self):
        for name, raw in self.parts.items():
            if "step" in raw:
                at = (*PARTS, name)
                yield Encoding(name, at, fields=FIELDS, scale=raw["step"], zero_point=raw["zero"])


class CrateList(Model):
    def __init__(self, context):
        self.crates = context.elements(("crates",))
        table = context.get(("table",))
        self.payloads = [
            Payload(table["file"], ("table", "file"), size=table["size"], size_at=("table", "size"))
        ]


def read_crate(name, neighbours, payloads):
    if name.endswith(".crates"):
        return None
    prefix = neighbours.read(name, 0, PREFIX_BYTES)
    if prefix.startswith(b"LOCK"):
        raise Skipped("locked")
    if not prefix.startswith(b"CRT1"):
        raise Unreadable("this is no crate", rule="crate-damaged", help="pack it again")
    header = neighbours.read(name, PREFIX_BYTES, prefix[-1])
    return JsonHeader(header, PREFIX_BYTES, definition="header")


PART = {"type": "object", "required": ["dims", "type", "size", "at"]}
crate = Dialect(
    name="crate",
    description="Crates, and lists of them",
    build=lambda context: (CrateList if "crates" in context.data else Crate)(context),
    schema={
        "required": ["crates", "table"],
        "$defs": {
            "header": {
                "required": ["parts"],
                "properties": {"parts": {"additionalProperties": PART}},
            }
        },
    },
    detect=lambda data: isinstance(data, dict) and "crates" in data,
    markers=(("crates", "table"),),
    names=r".*\.crates?",
    reader=read_crate,
)


class TagDocument(Document):
    def locate(self, paths):
        return dict.fromkeys(paths, Region(4, 4 + len(self.data["shape"])))


class Tag(Model):
    def __init__(self, context):
        self.tensors = [Tensor("tag", (), shape=tuple(context.data["shape"]))]


tag = Dialect(
    name="tag",
    description="One shape",
    build=Tag,
    schema={"required": ["shape"]},
    magic=b"TAG1",
    reader=lambda name, neighbours, _: TagDocument({"shape": list(neighbours.read(name, 4, 8))}),
)

damaged = declare_rule("crate-damaged", "error", "A crate is not whole.")


def data_bytes(model, context):
    return sum(tensor.nbytes for tensor in model.tensors)


@damaged.also(on=Crate)
def cut_short(model, context):
    header_length = context.neighbours.read(context.name, 0, PREFIX_BYTES)[-1]
    needed = PREFIX_BYTES + header_length + context.derive(data_bytes, model)
    lacking = needed - context.neighbours.state(context.name).size
    if model.complete and lacking:
        yield Problem(PARTS, f"the crate lacks {plural(lacking, 'byte')}")


@rule("crate-name", "warning", on=Crate, needs="info", reads=r"crate-info\.json")
def misnamed(model, context):
    """A part has a name that the info file does not list."""
    info = context.neighbours.data(INFO, "info")
    if info is None:
        context.skip("info", "No info file", "name checks")
        return
    context.verified(f"names against {INFO}")
    for tensor in model.tensors:
        if tensor.name not in info["names"]:
            yield Problem(
                tensor.name_at,
                f"{quote(tensor.name)} is not among {listing(info['names'])}",
                help=did_you_mean(tensor.name, info["names"]),
                related=(Related(("names",), "the names", file=INFO),),
                on_key=True,
                subject=tensor.name,
                covers=(Cause.NAMES,),
            )


@rule("crate-unused-name", "warning", on=Crate, stage=Stage.CONSEQUENCES)
def unused_name(model, context):
    """The info file lists a name that no part has, and no misnamed part explains it."""
    info = context.neighbours.data(INFO, "info")
    if info is None or context.reported(Cause.NAMES):
        return
    for index, name in enumerate(info["names"]):
        if name not in model.parts:
            yield Problem(("names", index), f"no part is {show(name)}", file=INFO, group="unused")


@rule("crate-count", "warning", on=CrateList, stage=Stage.RELATIONS)
def miscounted(model, context):
    """`count` is not the number of parts in the listed crates."""
    crates = [context.neighbours.model(name, "count") for name in model.crates]
    count = sum(len(each.tensors) for each in crates)
    if context.data["count"] != count:
        message = f"the crates have {plural(count, 'part')}"
        yield Problem(("count",), message, severity="error", subject="count", fix=count)


@rule("crate-table", "note", on=CrateList, stage=Stage.HINTS, deep=True)
def table_contents(model, context):
    """Says what a deep check sees of the table and of the run."""
    if context.settings["range-jump-factor"] > 1000:
        raise SettingError("crates cannot jump that far")
    (table,) = model.payloads
    found = list(context.derive(locate_payloads, model).found)
    seen = [found, context.payloads, context.deep, context.strict, context.earlier]
    yield Problem(table.at, f"seen: {seen}")


def is_one_row(item: Item):
    return item.shape[0] == 1 and item.packing is None and item.encoding is None


@rule("crate-row", "note", on=Crate, stage=Stage.HINTS)
def one_row(model, context):
    """A part is one row."""
    inventory = context.inventory(model)
    if inventory.scope != "model":
        return
    for item in filter(is_one_row, inventory.items):
        if not context.reported(item.written.shape_at, item.written.dtype_at):
            what = f"{item.role} {item.name}, {item.dtype.name} {dims(item.shape)}"
            yield Problem((*item.written.shape_at, 0), f"{what}, is a row of {item.nbytes} bytes")


@Rule.also(damaged, on=Tag)
def flat_tag(model, context):
    if len(model.tensors[0].shape) < 2:
        yield Problem(("shape",), "the tag has one dimension")
    else:
        yield Problem((), "the tag's mark is old", span=(0, 4))
