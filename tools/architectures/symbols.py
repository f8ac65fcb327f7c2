"""Numbers that remember their formula, as a table writes it, and what they were compared with."""

import ast
import math
import operator
import sys
from functools import cache

#: A longer formula is given up.
_LONGEST = 240
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"}
#: Each comparison, and its opposite.
_COMPARISONS = {
    "eq": ("==", "!="),
    "ne": ("!=", "=="),
    "lt": ("<", ">="),
    "le": ("<=", ">"),
    "gt": (">", "<="),
    "ge": (">=", "<"),
}

#: What a model's code has asked of symbols, each worded so that it was true.
conditions = {}


def is_model_code(frame):
    """torch and the libraries' plumbing check sizes too, but decide no tensor by them."""
    file = frame.f_code.co_filename.replace("\\", "/")
    return "/models/" in file or file.endswith(("backbone_utils.py", "modeling_layers.py"))


class Symbol:
    formula: str

    def __bool__(self):
        is_true = plain(self) != 0
        if is_model_code(sys._getframe(1)):
            conditions[f"{self.formula} {'!=' if is_true else '=='} 0"] = None
        return is_true

    def __hash__(self):
        return hash(plain(self))

    def __deepcopy__(self, memo):
        return self

    def __neg__(self):
        return 0 - self

    def __pow__(self, exponent):
        if type(exponent) is int and 1 <= exponent <= 3:
            return math.prod([self] * exponent)
        return plain(self) ** plain(exponent)

    def __ceil__(self):
        return symbol(math.ceil(plain(self)), f"ceil({self.formula})")


class Integer(Symbol, int):
    pass


class Real(Symbol, float):
    pass


def symbol(value, formula):
    if len(formula) > _LONGEST:
        return value
    number = Integer(value) if isinstance(value, int) else Real(value)
    number.formula = formula
    return number


def plain(value):
    if isinstance(value, Symbol):
        return int.__int__(value) if isinstance(value, int) else float.__float__(value)
    return value


def formula_of(number):
    return number.formula if isinstance(number, Symbol) else repr(number + 0)


@cache
def tidy(formula):
    """Without the brackets that it does not need."""
    return ast.unparse(ast.parse(formula))


@cache
def settings_in(formula):
    """With their sections, as in `text_config.hidden_size`."""
    nodes = list(ast.walk(ast.parse(formula)))
    inner = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    inner |= {node.func for node in nodes if isinstance(node, ast.Call)}
    names = [node for node in nodes if isinstance(node, ast.Name | ast.Attribute)]
    return frozenset(ast.unparse(node) for node in names if node not in inner)


def _is_number(value):
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def _arithmetic(name, sign, *, is_reflected):
    def method(self, other):
        if not _is_number(other):
            return NotImplemented
        neutral = (
            [("*", 1), ("+", 0)] if is_reflected else [("*", 1), ("+", 0), ("//", 1), ("-", 0)]
        )
        if type(other) is int and isinstance(self, int) and (sign, other) in neutral:
            return self
        left, right = (other, self) if is_reflected else (self, other)
        value = getattr(operator, name)(plain(left), plain(right))
        return symbol(value, f"({formula_of(left)} {sign} {formula_of(right)})")

    return method


def _comparison(name, if_true, if_false):
    def method(self, other):
        if not _is_number(other):
            return NotImplemented
        is_true = getattr(operator, name)(plain(self), plain(other))
        if is_model_code(sys._getframe(1)) and self.formula != formula_of(other):
            sign = if_true if is_true else if_false
            conditions[f"{self.formula} {sign} {formula_of(other)}"] = None
        return is_true

    return method


for _name, _sign in _ARITHMETIC.items():
    setattr(Symbol, f"__{_name}__", _arithmetic(_name, _sign, is_reflected=False))
    setattr(Symbol, f"__r{_name}__", _arithmetic(_name, _sign, is_reflected=True))
for _name, _signs in _COMPARISONS.items():
    setattr(Symbol, f"__{_name}__", _comparison(_name, *_signs))


class _LikeInt(type):
    def __instancecheck__(cls, value):
        return isinstance(value, int)


class SymbolicInt(int, metaclass=_LikeInt):
    """Stands in for `int`, which would drop the formula."""

    def __new__(cls, value=0, *base):
        if isinstance(value, Real):
            return symbol(int(plain(value)), f"int({value.formula})")
        return value if isinstance(value, Integer) else int(value, *base)


def symbolic(value, formula):
    """A setting's value, with a symbol for each number in it."""
    if type(value) in (list, tuple):
        return type(value)(symbolic(each, f"{formula}[{i}]") for i, each in enumerate(value))
    if type(value) is dict and all(str(key).isidentifier() for key in value):
        return {key: symbolic(each, f"{formula}.{key}") for key, each in value.items()}
    return symbol(value, formula) if type(value) in (int, float) else value
