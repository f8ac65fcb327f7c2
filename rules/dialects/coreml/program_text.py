"""The `model.mil` of a compiled model, in the parsed form of a protobuf's program.

Apple publishes no grammar. The compiler writes one statement on each line, and a line that is not
understood is passed over.
"""

import re
from collections.abc import Collection, Mapping

from qlint.api import Document, Path, Region, Unreadable
from qlint.rules.dialects.coreml.specification import TYPE_BY_WORD
from qlint.rules.readers.file_kinds import COPY_AGAIN
from qlint.rules.readers.protobuf_messages import Entry

_TYPE = r"(?:tensor<(?P<dtype>\w+), \[(?P<shape>[\w?, ]{0,400})\]>|(?P<scalar>\w+))"
_WRAPPED = r"(?:tensor<\w+, \[\]>|\w+)"
_BLOB = (
    rf'BLOBFILE\(path = {_WRAPPED}\("(?P<file>[^"\n]{{0,4096}})"\), '
    rf"offset = {_WRAPPED}\((?P<offset>[0-9]{{1,20}})\)\)"
)
_INTEGERS = r"\[?(?P<integers>-?[0-9]{1,18}(?:, -?[0-9]{1,18}){0,31})\]?\)"
_FUNCTION = re.compile(r"\s*func (?P<name>\w+)<(?P<opset>\w+)>\(")
_RETURN = re.compile(r"\s*\} -> \((?P<names>[\w, ]*)\);")
_NAMED = re.compile(rf"(?<![^(\s]){_TYPE} (?P<name>\w+)(?=[,)]| = )")
_CALL = re.compile(r" = (?P<type>\w+)\(")
_OPERAND = re.compile(
    rf"\b(?P<name>\w+) = (?:{_TYPE}\((?:{_BLOB}|{_INTEGERS})?|(?P<source>\w+)(?=[,)]))"
)
_PLAIN_INTEGER = re.compile(r"[0-9]{1,18}")


class ProgramText(Document):
    def __init__(self, text: str) -> None:
        self.text = text
        self._regions: dict[Path, Region] = {}
        self._blobs_read = 0
        if damage := _damage(text):
            super().__init__(None)
            self.parsed, self.faults = False, [damage.raised]
            return
        functions = self._functions(text)
        unread = text.count("BLOBFILE(") - self._blobs_read
        super().__init__({"program": {"functions": functions}, "unread_blobs": unread})

    def _functions(self, text: str) -> Entry:
        functions: Entry = {}
        at: Path = ()
        block: Entry = {}
        for line in re.finditer(r"[^\r\n]+", text):
            start, end = line.span()
            if found := _FUNCTION.match(text, start, end):
                name, opset = found["name"], found["opset"]
                at = "program", "functions", name
                self._regions[at] = Region(*found.span("name"))
                inputs = self._declarations((*at, "inputs"), found.end() - 1, end)
                block = {"operations": {}}
                functions[name] = {"inputs": inputs, "opset": opset, "blocks": {opset: block}}
                at = *at, "blocks", opset, "operations"
            elif found := _RETURN.match(text, start, end):
                # An inner block returns too, but the function does so last.
                block["outputs"] = re.findall(r"\w+", found["names"])
            elif at and (found := _CALL.search(text, start, end)):
                self._add_operation(block["operations"], at, found, start, end)
        return functions

    def locate(self, paths: Collection[Path]) -> Mapping[Path, Region]:
        return {path: self._region(path) for path in paths}

    def _region(self, path: Path) -> Region:
        while path and path not in self._regions:
            path = path[:-1]
        return self._regions.get(path, Region(0, 0))

    def _declarations(self, at: Path, start: int, end: int) -> Entry:
        declared = {}
        for found in _NAMED.finditer(self.text or "", start, end):
            declared[found["name"]] = _type_of(found)
            self._regions[(*at, found["name"])] = Region(*found.span())
        return declared

    def _add_operation(
        self, operations: Entry, at: Path, call: re.Match[str], start: int, end: int
    ) -> None:
        first = _NAMED.search(call.string, start, call.end())
        if first is None:
            key = f"{call['type']}#{len(operations)}"
        elif first["name"] in operations:
            key = f"{first['name']}#{len(operations)}"
        else:
            key = first["name"]
        at = *at, key
        self._regions[at] = Region(*call.span("type"))
        operands = {}
        for found in _OPERAND.finditer(call.string, call.end(), end):
            if found["name"] != "name":
                operands[found["name"]] = _operand(found)
                self._regions[(*at, "operands", found["name"])] = Region(*found.span())
        self._blobs_read += sum("blob" in operand for operand in operands.values())
        outputs = self._declarations((*at, "outputs"), start, call.end())
        operations[key] = {"type": call["type"], "operands": operands, "outputs": outputs}


def _damage(text: str) -> Unreadable | None:
    if not re.match(r"\s*program\(", text):
        return Unreadable("the file is not a Core ML program: it does not start as one does")
    _, arrow, tail = text.rpartition("->")
    if not arrow or not re.fullmatch(r"\s*\([^()]*\);\s*\}\s*", tail):
        message = "the program does not end: it is cut short, or something was appended"
        end = len(text.rstrip())
        return Unreadable(message, help=COPY_AGAIN, span=(end - 1, end))
    return None


def _type_of(found: re.Match[str]) -> Entry:
    word = found["dtype"] or found["scalar"]
    sizes = re.findall(r"[\w?]+", found["shape"] or "")
    shape = [int(size) if _PLAIN_INTEGER.fullmatch(size) else None for size in sizes]
    return {"dtype": TYPE_BY_WORD.get(word, word), "shape": shape}


def _operand(found: re.Match[str]) -> Entry:
    if found["source"]:
        return {"source": found["source"]}
    operand = _type_of(found)
    if found["offset"]:
        operand["blob"] = {"file": found["file"], "offset": int(found["offset"])}
    elif found["integers"]:
        operand["integers"] = [int(each) for each in found["integers"].split(",")]
    return operand
