"""Everything that a rule or a dialect may use. The built-in ones import nothing else."""

from qlint.api.dataflow import GraphValue, Operand
from qlint.api.dialect import Dialect
from qlint.api.documents import Document, JsonHeader, Region
from qlint.api.dtypes import DTYPES, BlockScale, DType, DTypeNames
from qlint.api.files import Companion, FileState
from qlint.api.inventory import Dimensions, Inventory, Item, Packing, Role, Values, values_of
from qlint.api.model import Context, Model, Neighbours, Orphan, Whole
from qlint.api.packing import Expected, PackedWeight, StateDict
from qlint.api.paths import Path, to_pointer, value_at
from qlint.api.problems import (
    Cause,
    Former,
    Problem,
    Related,
    SettingError,
    Severity,
    Skip,
    Skipped,
    Unreadable,
)
from qlint.api.rules import Rule, Stage, declare_rule, rule
from qlint.api.settings import Description, Doubt, Key, ModelSettings, Setting, Shown, ShownSizes
from qlint.api.tokenizer import SpecialId, Token, Tokenizer, Vocabulary
from qlint.api.views import (
    BlockLayout,
    Encoding,
    EncodingPair,
    Fields,
    Grouping,
    Payload,
    Shard,
    Tally,
    Tensor,
    Total,
)
from qlint.api.wording import did_you_mean, dims, listing, plural, quote, show

__all__ = [
    "DTYPES",
    "BlockLayout",
    "BlockScale",
    "Cause",
    "Companion",
    "Context",
    "DType",
    "DTypeNames",
    "Description",
    "Dialect",
    "Dimensions",
    "Document",
    "Doubt",
    "Encoding",
    "EncodingPair",
    "Expected",
    "Fields",
    "FileState",
    "Former",
    "GraphValue",
    "Grouping",
    "Inventory",
    "Item",
    "JsonHeader",
    "Key",
    "Model",
    "ModelSettings",
    "Neighbours",
    "Operand",
    "Orphan",
    "PackedWeight",
    "Packing",
    "Path",
    "Payload",
    "Problem",
    "Region",
    "Related",
    "Role",
    "Rule",
    "Setting",
    "SettingError",
    "Severity",
    "Shard",
    "Shown",
    "ShownSizes",
    "Skip",
    "Skipped",
    "SpecialId",
    "Stage",
    "StateDict",
    "Tally",
    "Tensor",
    "Token",
    "Tokenizer",
    "Total",
    "Unreadable",
    "Values",
    "Vocabulary",
    "Whole",
    "declare_rule",
    "did_you_mean",
    "dims",
    "listing",
    "plural",
    "quote",
    "rule",
    "show",
    "to_pointer",
    "value_at",
    "values_of",
]
