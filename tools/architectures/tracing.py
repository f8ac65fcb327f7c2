"""Following symbols into the sizes of tensors, and into the loops that make layers."""

import sys
from collections.abc import Sequence
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from tools.architectures.symbols import Integer, SymbolicInt, formula_of, plain

_MODEL_PACKAGES = ("transformers.models.", "diffusers.models.")
_MOVES_AXES = ("transpose", "permute", "t")


class Turn(NamedTuple):
    """One turn of a loop whose length is a symbol."""

    formula: str
    length: int
    number: int


class Origin(NamedTuple):
    #: Each a symbol, or a plain number if it has no formula.
    sizes: tuple
    #: The loops that the tensor was made in, outermost first.
    turns: tuple = ()


class _Loop(Sequence):
    def __init__(self, length, turns):
        self._formula = length.formula
        self._numbers = range(length)
        self._turns = turns

    def __len__(self):
        return len(self._numbers)

    def __getitem__(self, index):
        return self._numbers[index]

    def __iter__(self):
        for number in self._numbers:
            turn = Turn(self._formula, len(self), number)
            self._turns.append(turn)
            try:
                yield number
            finally:
                self._turns.remove(turn)


class WithoutValues(TorchFunctionMode):
    """Makes tensors on the meta device, and leaves out their initialization, which is slow."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = keywords or {}
        name = getattr(function, "__name__", "")
        target = arguments[0] if arguments else keywords.get("tensor")
        is_in_place = name.endswith("_") and not name.endswith(("__", "squeeze_", "grad_"))
        if is_in_place and isinstance(target, torch.Tensor) and target.is_meta:
            return target
        return self.call(function, name, arguments, keywords)

    def call(self, function, name, arguments, keywords):
        return function(*arguments, **keywords)


class Tracer(WithoutValues):
    def __init__(self):
        super().__init__()
        self._turns = []
        #: The tensor is kept, so that its address is not used again.
        self._origins = {}

    def origin(self, tensor):
        _, origin = self._origins.get(_identity(tensor), (None, Origin(tuple(tensor.shape))))
        return origin

    def range(self, *limits):
        is_symbolic = len(limits) == 1 and isinstance(limits[0], Integer)
        return _Loop(limits[0], self._turns) if is_symbolic else range(*limits)

    @contextmanager
    def in_model_code(self):
        """Shadow the names that would lose a formula."""
        modules = [each for name, each in sys.modules.items() if _is_model_module(name)]
        for module in modules:
            vars(module).update(range=self.range, int=SymbolicInt)
        try:
            with mock.patch.object(torch, "FloatTensor", _float_tensor):
                yield
        finally:
            for module in modules:
                del module.range, module.int

    def call(self, function, name, arguments, keywords):
        result = function(*arguments, **keywords)
        outputs = [each for each in _flat([result]) if isinstance(each, torch.Tensor)]
        if not outputs:
            return result
        given = list(_flat([*arguments, *keywords.values()]))
        sources = [self.origin(each) for each in given if isinstance(each, torch.Tensor)]
        numbers = [each for each in given if isinstance(each, int) and type(each) is not bool]
        turns = (sources[0].turns if sources else ()) or tuple(self._turns)
        for number, output in enumerate(outputs):
            if name in _MOVES_AXES:
                sizes = _moved(sources[0].sizes, name, numbers)
            else:
                sizes = _sizes(tuple(output.shape), numbers, sources, len(outputs))
            split = _split_turn(sources[0], number, len(outputs)) if outputs[1:] else ()
            self._origins.setdefault(_identity(output), (output, Origin(sizes, turns + split)))
        return result


def _float_tensor(*given):
    is_shape = all(isinstance(each, int) for each in given)
    return torch.empty(given) if is_shape else torch.tensor(*given, dtype=torch.float32)


def _is_model_module(name):
    return name.startswith(_MODEL_PACKAGES) and (".modeling_" in name or name.startswith("diff"))


def _identity(tensor):
    """The same for a tensor and for the parameter that is made of it."""
    return tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.shape, tensor.stride()


def _flat(values):
    for value in values:
        if isinstance(value, list | tuple):
            yield from _flat(value)
        else:
            yield value


def _moved(sizes, name, axes):
    if name == "permute":
        return tuple(sizes[axis] for axis in axes)
    first, second = axes or (0, -1)
    moved = list(sizes)
    moved[first], moved[second] = moved[second], moved[first]
    return tuple(moved)


def _sizes(shape, numbers, sources, pieces):
    """A guess from the arguments. A second configuration shows whether it was right."""
    if tuple(map(plain, numbers[: len(shape)])) == shape and (not sources or len(shape) > 1):
        return tuple(numbers[: len(shape)])
    offered = [size for source in sources for size in source.sizes] + numbers
    sizes = []
    for axis, size in enumerate(shape, -len(shape)):
        aligned = [source.sizes[axis] for source in sources if len(source.sizes) >= -axis]
        guesses = [*aligned]
        if aligned and size > 1:
            are_alike = len(set(map(formula_of, aligned))) == 1
            joined = len(aligned) * aligned[0] if are_alike else sum(aligned)
            guesses += [aligned[0] // pieces, joined, *offered]
        elif size > 1:
            guesses += offered
        sizes.append(next((guess for guess in guesses if plain(guess) == size), size))
    return tuple(sizes)


def _split_turn(source, number, pieces):
    """Experts are stacked in memory, and saved one by one."""
    lengths = [each for each in source.sizes if isinstance(each, Integer) and plain(each) == pieces]
    return (Turn(lengths[0].formula, pieces, number),) if lengths else ()
