"""What Core ML defines: its element types, under qlint's names, and its compressions."""

from qlint.api import DType, DTypeNames
from qlint.rules.tables import read_data_file

TABLE = read_data_file("coreml.toml")
TYPE_BY_NUMBER = {each["number"]: name for name, each in TABLE["types"].items()}
TYPE_BY_WORD = {each["word"]: name for name, each in TABLE["types"].items()}
TYPE_BY_BLOB = {each["blob"]: name for name, each in TABLE["types"].items() if "blob" in each}
COMPRESSIONS = TABLE["compressions"]


class ElementTypes(DTypeNames):
    """Weights are packed at any width up to a byte."""

    def __init__(self) -> None:
        super().__init__()
        for bits in (3, 5, 6, 7):
            self.spellings[f"uint{bits}"] = DType(f"uint{bits}", bits, "uint")


ELEMENT_TYPES = ElementTypes()
