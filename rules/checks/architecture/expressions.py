"""The arithmetic of tables: a small part of Python's syntax, interpreted and never executed."""

import ast
import math
import operator
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from qlint.api import SettingError, quote

#: Text to evaluate, or a number or truth value that stands for itself.
Expression = str | int | float | bool
Lookup = Callable[[str], Any]

_LONGEST = 500
_MOST_NODES = 100
_LARGEST = 2**63
_CONSTANTS = {"true": True, "false": False, "null": None}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


class TableError(SettingError):
    """A table is wrong, whatever model it is held against."""


class Unknown(Exception):
    """The configuration gives an expression no value. The argument says why."""


def _number(value: Any) -> Any:
    # Without this, "4096" * 3 and [1] * 10**9 would have values.
    if type(value) not in (int, float) or not abs(value) < _LARGEST:
        raise TypeError
    return value


def _pick(value: Any, index: int) -> Any:
    """An entry of a setting that may be a list, or one value for all."""
    return value[index] if isinstance(value, list) else value


def _for_layer(by_layer: Any, layer: int) -> Any:
    """The overrides of one layer, from an object whose keys are numbers that may be padded."""
    spellings = (str(layer).zfill(width) for width in range(1, 5))
    return next((by_layer[key] for key in spellings if key in by_layer), {})


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "int": lambda value: int(_number(value)),
    "ceil": lambda value: math.ceil(_number(value)),
    "len": len,
    "min": min,
    "max": max,
    "pick": _pick,
    "count": lambda value: len(value) if isinstance(value, list) else 1,
    "for_layer": _for_layer,
    "get": lambda members, key: dict.get(members, key),
    "lower": str.lower,
}


def evaluate(expression: str, lookup: Lookup) -> Any:
    try:
        return _value(_parse(expression), lookup)
    except (TypeError, ValueError, LookupError, ArithmeticError):
        raise Unknown(f"{expression} has no value") from None


def names_in(expression: Expression) -> Iterator[str]:
    """The names that an expression reads, without their dotted parts. Checks its syntax."""
    if not isinstance(expression, str):
        return
    nodes = list(ast.walk(_parse(expression)))
    called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if isinstance(node, ast.Name) and node.id not in _CONSTANTS and id(node) not in called:
            yield node.id


@cache
def _parse(text: str) -> ast.expr:
    if len(text) > _LONGEST:
        raise TableError(f"{quote(text)} is longer than {_LONGEST} characters")
    try:
        tree = ast.parse(" ".join(text.split()), mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        raise TableError(f"{quote(text)} is not an expression") from None
    nodes = list(ast.walk(tree))
    if len(nodes) > _MOST_NODES:
        raise TableError(f"{quote(text)} is too involved: give its parts names under let")
    if not all(_is_allowed(node) for node in nodes):
        raise TableError(f"{quote(text)} uses syntax that tables do not have")
    return tree


def _is_allowed(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=function, keywords=keywords):
            return isinstance(function, ast.Name) and function.id in _FUNCTIONS and not keywords
        case ast.Attribute(value=owner):
            return isinstance(owner, ast.Name | ast.Attribute) and _dotted(node) is not None
        case ast.Constant(value=value):
            return type(value) in (int, float, str)
        case ast.Name() | ast.List() | ast.Subscript() | ast.IfExp() | ast.Load():
            return True
        case ast.BinOp() | ast.Compare() | ast.BoolOp() | ast.boolop():
            return True
        case ast.UnaryOp() | ast.Not() | ast.USub():
            return True
    return type(node) in _ARITHMETIC or type(node) in _COMPARISONS


def _dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _value(node: ast.expr, lookup: Lookup) -> Any:
    match node:
        case ast.Name(id=name):
            return _CONSTANTS[name] if name in _CONSTANTS else lookup(name)
        case ast.Constant(value=value):
            return value
        case ast.BinOp(left=left, op=op, right=right):
            operands = _number(_value(left, lookup)), _number(_value(right, lookup))
            return _ARITHMETIC[type(op)](*operands)
        case ast.IfExp(test=test, body=body, orelse=otherwise):
            return _value(body if _value(test, lookup) else otherwise, lookup)
        case ast.Compare():
            return _compare(node, lookup)
        case ast.BoolOp():
            return _short_circuit(node, lookup)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return not _value(operand, lookup)
        case ast.UnaryOp(operand=operand):
            return -_number(_value(operand, lookup))
        case ast.Subscript(value=items, slice=index):
            return _value(items, lookup)[_value(index, lookup)]
        case ast.List(elts=items):
            return [_value(item, lookup) for item in items]
        case ast.Call(func=ast.Name(id=name), args=arguments):
            return _FUNCTIONS[name](*(_value(each, lookup) for each in arguments))
    return lookup(str(_dotted(node)))


def _compare(node: ast.Compare, lookup: Lookup) -> bool:
    left = _value(node.left, lookup)
    for op, operand in zip(node.ops, node.comparators, strict=True):
        right = _value(operand, lookup)
        if not _COMPARISONS[type(op)](left, right):
            return False
        left = right
    return True


def _short_circuit(node: ast.BoolOp, lookup: Lookup) -> Any:
    stops_at = isinstance(node.op, ast.Or)
    for operand in node.values:
        value = _value(operand, lookup)
        if bool(value) == stops_at:
            break
    return value
