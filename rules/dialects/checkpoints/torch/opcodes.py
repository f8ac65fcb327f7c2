"""Following a pickle's opcodes. Nothing is imported or called: a global is only its name."""

import io
import pickletools
import re
import warnings
from typing import Any, NamedTuple

from qlint.api import DTYPES
from qlint.rules.tables import read_data_file

#: A tensor takes about 30 opcodes, and 6 entries of the memo.
MAX_OPCODES = 2_000_000
MAX_MEMO = 500_000
MAX_STACK = 100_000
MAX_RANK = 64
MAX_NAME = 1000

_TABLE = read_data_file("torch.toml")
_ALLOWED_OPCODES = frozenset(_TABLE["opcodes"])
_ALLOWED_GLOBALS = re.compile("|".join(_TABLE["globals"]))

_LITERALS = {
    *("BININT", "BININT1", "BININT2", "INT", "LONG", "LONG1", "LONG4", "BINFLOAT", "NONE"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BINSTRING", "SHORT_BINSTRING"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8", "NEWTRUE", "NEWFALSE"),
}
_TUPLE_LENGTHS = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_VIEW_BUILDERS = ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3", "_rebuild_qtensor")


class Damaged(Exception):
    """The message completes "the pickle ..."."""


class TooLarge(Exception):
    """The message completes "the pickle has ..."."""


class Unsupported(Exception):
    """The message is an opcode that `torch.save` does not write by default."""


class Global(NamedTuple):
    name: str


class Storage(NamedTuple):
    key: str
    #: None for a class that the table lacks.
    dtype: str | None
    elements: int
    #: Very old files have storages that are a part of another.
    offset: int = 0


class View(NamedTuple):
    #: None on the meta device.
    storage: Storage | None
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    #: Of the opcode that builds it.
    position: int


class Pairs(list[Any]):
    """A dictionary, as keys and values in turn. Hashing a file's keys could take any time."""


class Opaque:
    """What a call would have returned."""


class Pickle:
    """One pickle, from where the stream stands. Raises Damaged, TooLarge and Unsupported."""

    def __init__(self, stream: io.BytesIO) -> None:
        self.views: list[View] = []
        self.storages: dict[str, Storage] = {}
        #: The first thing that `weights_only` does not take, and its position.
        self.refused: tuple[str, int] | None = None
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}
        self._position = self._steps = 0
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of bad escapes in a name
                for opcode, argument, position in pickletools.genops(stream):
                    self._position = position or 0
                    self._step(opcode.name, argument)
            self.root = self._stack.pop()
        except (ValueError, OverflowError):
            raise Damaged("breaks off, or has bytes that are no opcode") from None
        except LookupError:
            raise Damaged("uses a value that it has not made") from None
        self._memo.clear()

    def _step(self, name: str, argument: Any) -> None:
        self._spend(1)
        if name not in _ALLOWED_OPCODES:
            self._refuse(f"the opcode {name}")
        stack = self._stack
        if name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            if len(self._memo) >= MAX_MEMO:
                raise TooLarge(f"more than {MAX_MEMO} entries in its memo")
            self._memo[len(self._memo) if argument is None else argument] = stack[-1]
        elif name in _LITERALS:
            # A pickle's text may hold half of a surrogate pair, which no report could print.
            is_text = isinstance(argument, str)
            stack.append(argument.encode(errors="replace").decode() if is_text else argument)
        elif name == "MARK":
            self._marks.append(len(stack))
        elif name in ("SETITEMS", "APPENDS", "ADDITEMS"):
            self._add(self._pop_marked())
        elif name in ("SETITEM", "APPEND"):
            self._add(self._pop(2 if name == "SETITEM" else 1))
        elif name in ("BUILD", "POP"):
            stack.pop()
        elif name == "POP_MARK":
            self._pop_marked()
        elif name not in ("PROTO", "FRAME", "STOP"):
            stack.append(self._make(name, argument))
        if len(stack) + len(self._marks) > MAX_STACK:
            raise TooLarge(f"more than {MAX_STACK} values on its stack")

    def _make(self, name: str, argument: Any) -> Any:
        if name in ("BINGET", "LONG_BINGET"):
            return self._memo[argument]
        if name in _TUPLE_LENGTHS:
            return tuple(self._pop(_TUPLE_LENGTHS[name]))
        if name in ("TUPLE", "FROZENSET"):
            return tuple(self._pop_marked())
        if name in ("REDUCE", "NEWOBJ", "NEWOBJ_EX"):
            function, arguments, *_ = self._pop(3 if name == "NEWOBJ_EX" else 2)
            return self._result_of(function, arguments)
        if name == "BINPERSID":
            return self._storage(self._stack.pop())
        if name == "EMPTY_DICT":
            return Pairs()
        if name in ("EMPTY_LIST", "EMPTY_SET"):
            return []
        if name in ("GLOBAL", "STACK_GLOBAL"):
            return self._global(argument.split(" ") if name == "GLOBAL" else self._pop(2))
        raise Unsupported(name)

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_OPCODES:
            raise TooLarge(f"more than {MAX_OPCODES} opcodes")

    def _refuse(self, what: str) -> None:
        self.refused = self.refused or (what, self._position)

    def _pop(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _pop_marked(self) -> list[Any]:
        return self._pop(len(self._stack) - self._marks.pop())

    def _add(self, values: list[Any]) -> None:
        if isinstance(self._stack[-1], list):
            self._stack[-1].extend(values)

    def _global(self, parts: list[Any]) -> Global:
        if not all(isinstance(part, str) and len(part) <= MAX_NAME for part in parts):
            raise Damaged("has a global without a name")
        name = ".".join(parts)
        if not self.refused and not _ALLOWED_GLOBALS.fullmatch(name):
            self._refuse(name)
        return Global(name)

    def _storage(self, described: Any) -> Storage | Opaque:
        match described:
            case ("storage", Global(kind), str(key), _, elements, *_):
                dtype = _TABLE["storages"].get(kind.rpartition(".")[2])
                storage = Storage(key[:MAX_NAME], dtype, _integer(elements))
                storage = self.storages.setdefault(storage.key, storage)
                if len(described) > 5 and type(described[5]) is tuple:
                    return storage._replace(offset=_integer(described[5][1]))
                return storage
            case ("module", *_):
                return Opaque()
        raise Damaged("refers to something outside itself that is no storage")

    def _result_of(self, function: Any, arguments: Any) -> Any:
        if function == Global("torch._tensor._rebuild_from_type_v2") and type(arguments) is tuple:
            function, arguments = arguments[0], arguments[2]
        if not isinstance(function, Global) or type(arguments) is not tuple:
            return Opaque()
        if function.name in ("collections.OrderedDict", "collections.defaultdict"):
            return self._dictionary(arguments[0] if arguments else None)
        if function.name == "torch.Size":
            return arguments[0]
        builder = function.name.removeprefix("torch._utils.")
        if builder in ("_rebuild_parameter", "_rebuild_parameter_with_state"):
            return arguments[0]
        if builder == "_rebuild_meta_tensor_no_storage":
            return self._view(None, _dtype(arguments[0]), 0, arguments[1], arguments[2])
        if builder in _VIEW_BUILDERS and isinstance(storage := arguments[0], Storage):
            dtype = _dtype(arguments[6]) if builder.endswith("v3") else storage.dtype
            offset = storage.offset + _integer(arguments[1])
            return self._view(storage, dtype, offset, arguments[2], arguments[3])
        return Opaque()

    def _dictionary(self, pairs: Any) -> Pairs:
        """Python 2 passed the entries as a list of pairs."""
        made = Pairs()
        for pair in pairs if type(pairs) is list else ():
            self._spend(1)
            if type(pair) in (list, tuple) and len(pair) == 2:
                made.extend(pair)
        return made

    def _view(
        self, storage: Storage | None, dtype: str | None, offset: int, shape: Any, strides: Any
    ) -> View | Opaque:
        if type(shape) is not tuple or type(strides) is not tuple or len(shape) != len(strides):
            raise Damaged("has a tensor whose shape and strides do not pair up")
        if len(shape) > MAX_RANK:
            raise TooLarge(f"a tensor of more than {MAX_RANK} axes")
        if dtype is None:
            return Opaque()
        self._spend(2 * len(shape))  # the memo lets many tensors share one long shape
        sizes, steps = tuple(map(_integer, shape)), tuple(map(_integer, strides))
        self.views.append(View(storage, dtype, offset, sizes, steps, self._position))
        return self.views[-1]


def _integer(value: Any) -> int:
    if type(value) is not int or abs(value) >= 2**62:
        raise Damaged("has a size that is no 64-bit integer")
    return value


def _dtype(named: Any) -> str | None:
    """None also for the types under 8 bits, which torch pads or packs in its own ways."""
    dtype = DTYPES.get(named.name.removeprefix("torch.")) if isinstance(named, Global) else None
    return dtype.name if dtype and dtype.bits >= 8 else None
