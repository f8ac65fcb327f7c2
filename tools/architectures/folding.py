"""From a formula for each tensor to a table's tree of modules."""

import json
from collections import defaultdict
from typing import NamedTuple

from tools.architectures.symbols import settings_in, tidy

_INDEX = "layer"
#: Names that earlier releases wrote, and that the loader still takes.
_OLDER_ENDINGS = {
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}


class Formula(NamedTuple):
    """What is known of one tensor."""

    #: For each axis a number, an expression or "*".
    shape: tuple
    turns: tuple = ()
    when: str | bool = True
    optional: str | bool = False


class Folder:
    """Collects modules. Those with the same members are written once."""

    def __init__(self, settings):
        self.modules = {"model": {}}
        #: The settings that count layers or experts, and how many show every kind of them.
        self.counts = {}
        #: True if some layers are told apart by their numbers, as no list explains them.
        self.goes_by_position = False
        self._lists = {key: each for key, each in settings.items() if each.length}
        self._lengths = {each.length: len(each.value) for each in self._lists.values()}
        self._names = {}

    def add(self, formulas, name):
        tree = {}
        for tensor, formula in formulas.items():
            *owners, last = tensor.split(".")
            node = tree
            for owner in owners:
                node = node.setdefault(owner, {})
            node[last] = formula
        return self._name(self._members(tree, ()), name)

    def _name(self, members, wish):
        content = json.dumps(members, sort_keys=True)
        if content not in self._names:
            name, number = wish, 1
            while name in self.modules:
                number += 1
                name = f"{wish}{number}"
            self._names[content], self.modules[name] = name, members
        return self._names[content]

    def _members(self, node, outer):
        members = {}
        for key, child in node.items():
            if isinstance(child, Formula):
                members[key] = _tensor(child)
            elif layer := _weight_and_bias(child):
                members[key] = layer
            elif run := self._run(key, child, outer):
                others = {name: each for name, each in child.items() if not name.isdecimal()}
                members[key] = run
                members |= _under(key, self._members(others, outer))
            else:
                inner = self._members(child, outer)
                if len(inner) <= 2 or key == "parametrizations":
                    members |= _under(key, inner)
                else:
                    members[key] = self._name(inner, "part" if key.isdecimal() else key)
        for ending, older in _OLDER_ENDINGS.items():
            if isinstance(members.get(ending), list):
                members[ending] = {"shape": members[ending], "at": [ending, older]}
        return members

    def _run(self, key, node, outer):
        children = {int(name): child for name, child in node.items() if name.isdecimal()}
        if not children or any(isinstance(child, Formula) for child in children.values()):
            return None
        loop, count, length = self._loop_of(children, outer)
        if count is None:
            return None
        layers = [self._members(children.get(n, {}), (*outer, loop)) for n in range(length)]
        kinds = [self._name(members, key) for members in layers]
        run = {"module": kinds[0], "count": count}
        enough = max(map(kinds.index, kinds)) + 1
        if len(set(kinds)) > 1:
            cases = self._by_list(kinds, count)
            if cases is None:
                cases = self._by_position(kinds)
                enough = max(n for n in range(1, length) if kinds[n] != kinds[n - 1]) + 1
            run |= {"module": self._name({"": cases}, key), "index": _INDEX}
        for setting in settings_in(count):
            needed = enough if setting == count else 0
            self.counts[setting] = max(needed, self.counts.get(setting, 0))
        return run

    def _loop_of(self, children, outer):
        """The loop's formula, the count and its value. The first child may be made before it."""
        last = max(children)
        turns = {number: _turns(child) for number, child in children.items()}
        for before in (0, 1):
            for loop, length, _ in turns[last]:
                made = [(loop, length, n - before) in turns[n] for n in turns if n >= before]
                is_whole = length + before == last + 1 or len(children) > 2
                if made and all(made) and is_whole and loop not in outer and last < length + before:
                    count = tidy(f"{loop} + 1").removesuffix(" - 1 + 1") if before else tidy(loop)
                    return loop, count, length + before
        fitting = [key for key, length in self._lengths.items() if length == len(children)]
        if len(fitting) == 1 and last + 1 == len(children) and fitting[0] not in outer:
            return fitting[0], fitting[0], len(children)
        return None, None, 0

    def _by_list(self, kinds, count):
        lists = {key: each.value for key, each in self._lists.items() if each.length == count}
        varied = [key for key, entries in lists.items() if len(set(map(str, entries))) > 1]
        for keys in [*([key] for key in varied), varied]:
            rows = [tuple(lists[key][n] for key in keys) for n in range(len(kinds))]
            if not keys or not all(type(each) in (str, int) for row in rows for each in row):
                continue
            kind_of = dict(zip(rows, kinds, strict=True))
            if [kind_of[row] for row in rows] == kinds:
                cases = [{"when": _is_row(keys, row), "module": kind_of[row]} for row in kind_of]
                return [*cases, {"unchecked": True}]
        return None

    def _by_position(self, kinds):
        self.goes_by_position = True
        positions = defaultdict(list)
        for number, kind in enumerate(kinds):
            positions[kind].append(number)
        tail = positions[kinds[-1]]
        goes_on = len(tail) > 1 and tail == list(range(tail[0], len(kinds)))
        if goes_on:
            del positions[kinds[-1]]
        cases = [
            {"when": f"{_INDEX} in {numbers[start : start + 80]}", "module": kind}
            for kind, numbers in positions.items()
            for start in range(0, len(numbers), 80)
        ]
        return [*cases, {"module": kinds[-1]} if goes_on else {"unchecked": True}]


def _under(owner, members):
    moved = {}
    for name, entry in members.items():
        if isinstance(entry, dict) and "at" in entry:
            entry = entry | {"at": [f"{owner}.{each}" for each in entry["at"]]}
        moved[f"{owner}.{name}"] = entry
    return moved


def _is_row(keys, row):
    return " and ".join(f"{key}[{_INDEX}] == {each!r}" for key, each in zip(keys, row, strict=True))


def _formulas(node):
    for child in node.values():
        yield from [child] if isinstance(child, Formula) else _formulas(child)


def _turns(node):
    """Those in which all of a module was made, so none of the loops inside it."""
    made = [formula.turns for formula in _formulas(node) if formula.turns] or [()]
    return [turn for turn in made[0] if all(turn in turns for turns in made)]


def _conditions(formula):
    when = {} if formula.when is True else {"when": formula.when}
    return when | ({"optional": formula.optional} if formula.optional else {})


def _tensor(formula):
    conditions = _conditions(formula)
    return {"shape": list(formula.shape), **conditions} if conditions else list(formula.shape)


def _weight_and_bias(node):
    weight, bias = node.get("weight"), node.get("bias")
    if not isinstance(weight, Formula) or not node.keys() <= {"weight", "bias"}:
        return None
    entry = {"weight": list(weight.shape), **_conditions(weight)}
    if bias is None:
        return entry
    if (bias.shape, bias.optional) != (weight.shape[:1], weight.optional):
        return None
    return entry | {"bias": True if bias.when == weight.when else bias.when}
