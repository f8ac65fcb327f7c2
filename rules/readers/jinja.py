"""What a chat template says, from its syntax tree alone.

A template is code from the checked tree. Rendering would run it, and compiling would run its
constant expressions, so neither is done. Import this module only once there is a template.
"""

from collections.abc import Collection, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser

_LOADS_A_FILE = (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)
_CONDITIONS = (nodes.If, nodes.CondExpr)
_FUNCTIONS = (nodes.Macro, nodes.CallBlock)
_SCOPES = (*_FUNCTIONS, nodes.For, nodes.With, nodes.FilterBlock, nodes.AssignBlock)


class Word(NamedTuple):
    text: str
    line: int


class Fault(NamedTuple):
    message: str
    line: int
    word: str = ""


class UnknownName(NamedTuple):
    #: "filter" or "test".
    kind: str
    word: Word
    #: False if the template fails only for a conversation that leads there.
    always_fails: bool
    known: Collection[str]


class _Position(NamedTuple):
    in_loop: bool = False
    #: In the test of a condition.
    is_tested: bool = False
    #: Evaluated for some conversations only.
    is_guarded: bool = False
    #: Jinja looks a filter up when it gets there, and not when it compiles the template.
    is_deferred: bool = False


class _Generation(Extension):
    """The block by which transformers marks the assistant's words."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.CallBlock(self.call_method("generation"), [], [], body, lineno=line)


_ENVIRONMENT = Environment(
    trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols]
)


class Outline:
    """Raises `RecursionError` for deep nesting, and `ValueError` for a huge integer."""

    def __init__(self, text: str) -> None:
        #: The first reason why it cannot be rendered. Nothing else is then known.
        self.fault: Fault | None = None
        self.unknown_names: list[UnknownName] = []
        #: The variables that it reads, and those that it sets or tests.
        self.reads: set[str] = set()
        self.sets_or_tests: set[str] = set()
        #: The variables that are operands of `+`.
        self.summands: list[Word] = []
        #: Its plain text and its strings.
        self.constants: list[Word] = []
        #: Equal for templates that differ only in comments and layout.
        self.shape: list[object] = []
        try:
            tree = _ENVIRONMENT.parse(text)
        except TemplateSyntaxError as error:
            self.fault = Fault(str(error.message).rstrip("."), error.lineno)
            return
        for node, position in _walk(tree):
            if isinstance(node, nodes.Output):
                node.nodes = _with_text_joined(node.nodes)
            self.fault = self.fault or _fault_of(node, position)
            self._note(node, position)

    def _note(self, node: nodes.Node, position: _Position) -> None:
        self.shape.append((type(node), [_summary(value) for _, value in node.iter_fields()]))
        if isinstance(node, nodes.TemplateData):
            self.constants.append(Word(node.data, node.lineno))
        elif isinstance(node, nodes.Const) and isinstance(node.value, str):
            self.constants.append(Word(node.value, node.lineno))
        elif isinstance(node, nodes.Name):
            if node.ctx == "load":
                self.reads.add(node.name)
            if node.ctx != "load" or position.is_tested:
                self.sets_or_tests.add(node.name)
        elif isinstance(node, nodes.Add):
            names = (each for each in (node.left, node.right) if isinstance(each, nodes.Name))
            self.summands += [Word(each.name, each.lineno) for each in names]
        elif isinstance(node, nodes.Filter | nodes.Test):
            self._note_name(node, position)

    def _note_name(self, node: nodes.Filter | nodes.Test, position: _Position) -> None:
        is_filter = isinstance(node, nodes.Filter)
        known = _ENVIRONMENT.filters if is_filter else _ENVIRONMENT.tests
        if node.name not in known:
            always_fails = not (position.is_guarded and position.is_deferred)
            kind, word = "filter" if is_filter else "test", Word(node.name, node.lineno)
            self.unknown_names.append(UnknownName(kind, word, always_fails, known))


def _with_text_joined(parts: list[nodes.Expr]) -> list[nodes.Expr]:
    """A comment cuts the text around it in two."""
    joined: list[nodes.Expr] = []
    for kind, group in groupby(parts, type):
        run: list[Any] = list(group)
        if kind is nodes.TemplateData:
            run = [nodes.TemplateData("".join(each.data for each in run), lineno=run[0].lineno)]
        joined += run
    return joined


def _summary(value: object) -> object:
    """A field without the nodes in it, which the walk comes to by itself."""
    if isinstance(value, list):
        return len(value)
    return nodes.Node if isinstance(value, nodes.Node) else value


def _fault_of(node: nodes.Node, position: _Position) -> Fault | None:
    if isinstance(node, _LOADS_A_FILE):
        return Fault("it loads another file, which a chat template cannot do", node.lineno)
    if isinstance(node, nodes.Break | nodes.Continue) and not position.in_loop:
        word = type(node).__name__.lower()
        return Fault(f"'{word}' stands outside a loop", node.lineno, word)
    return None


def _walk(tree: nodes.Node) -> Iterator[tuple[nodes.Node, _Position]]:
    """In the order of the text. A long sum is a deep tree, so this does not recurse."""
    pending = [(tree, _Position())]
    while pending:
        node, position = pending.pop()
        yield node, position
        for field in reversed(node.fields):
            if children := list(node.iter_child_nodes(only=(field,))):
                inner = _position_in(node, field, position)
                pending += [(child, inner) for child in reversed(children)]


def _position_in(node: nodes.Node, field: str, outer: _Position) -> _Position:
    if isinstance(node, _CONDITIONS):
        if field == "test":
            return outer._replace(is_tested=True, is_deferred=True)
        return outer._replace(is_guarded=True, is_deferred=True)
    if isinstance(node, nodes.And | nodes.Or) and field == "right":
        return outer._replace(is_guarded=True)
    if not isinstance(node, _SCOPES) or field != "body":
        return outer
    if isinstance(node, _FUNCTIONS):
        return _Position(is_guarded=outer.is_guarded or isinstance(node, nodes.Macro))
    return outer._replace(in_loop=outer.in_loop or isinstance(node, nodes.For), is_deferred=False)
