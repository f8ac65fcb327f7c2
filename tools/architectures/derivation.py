"""One table: a traced build gives its formulas, and builds with other settings say what it covers.

A setting that the model's code reads is left free only if the table has predicted a build in which
it had another value. Any other goes into `covers`, with the value that it had.
"""

import re
from collections import Counter
from contextlib import suppress

import torch
from transformers.activations import ACT2CLS

from qlint.analysis.names import module_pattern
from qlint.rules.checks.architecture.comparison import Expectation
from qlint.rules.checks.architecture.library import Library, with_bases
from qlint.rules.checks.architecture.stored import Stored
from qlint.rules.checks.architecture.table import ANY_SIZE, entries_in_use
from tools.architectures import symbols
from tools.architectures.folding import Folder, Formula
from tools.architectures.libraries import TIE, Setting
from tools.architectures.symbols import Symbol, settings_in, tidy
from tools.architectures.tracing import Tracer, WithoutValues

#: Read by nearly every model, and they size no tensor.
_NEUTRAL = (
    r"output_attentions|.*(?:_token_ids?|_token_index|\.rope_type|dtype|id2label|auto_map"
    r"|latents_mean|latents_std|time_step_limit)"
)
_PLAIN_ACTIVATIONS = ("relu", "gelu")
#: A setting in more conditions than this decides a pattern, and is held to its value.
_MOST_CONDITIONS = 12
_MOST_UNKNOWN_AXES = 0.2


class Underivable(Exception):
    pass


def derive(architecture):
    return _Derivation(architecture).run()


class _Derivation:
    def __init__(self, architecture):
        self._architecture = architecture
        self._settings = dict(architecture.settings)
        #: By class and tensor.
        self._formulas = {}
        self._conditions = {}
        #: The settings that may have any value.
        self._free = set()
        #: What each build starts from. Fewer layers make it faster.
        self._start = dict(architecture.start)
        self._folded = None

    def run(self):
        self._trace_classes()
        counts = self._other_counts()
        self._start |= self._predicted(counts)
        traced_from = self._shorten()
        traced = dict(self._formulas)

        switches = {key: not value for key, value in self._read().items() if type(value) is bool}
        harmless = self._predicted({k: v for k, v in switches.items() if not k.endswith(TIE)})
        followed = {
            key: value
            for key, value in switches.items()
            if key not in harmless and self._follow(key, value, traced, traced_from)
        }

        values = {key: value for key, value in self._other_values().items() if key not in counts}
        sizes = {key: value for key, value in values.items() if _is_size(self._read()[key])}
        changes = self._predicted(sizes)
        if not changes:
            raise Underivable("it predicts no second configuration")
        changes |= self._predicted({k: v for k, v in values.items() if k not in sizes})

        # So far one class has stood for all. Each has to bear all changes at once.
        classes = [name for name in self._formulas if self._predicts(changes | harmless, [name])]
        if not classes:
            raise Underivable("it predicts changes only one at a time")
        self._formulas = {name: self._formulas[name] for name in classes}
        are_ties = all(key.endswith(TIE) for key in followed)
        if are_ties or self._predicts(changes | followed, classes):
            self._free |= followed.keys()
        return self._finish()

    def _trace_classes(self):
        refusal = None
        for name in self._architecture.classes:
            try:
                formulas, conditions = self._trace(name, self._start)
            except Exception as error:
                refusal = error
                continue
            if formulas:
                self._formulas[name] = formulas
                self._conditions |= conditions
        if not self._formulas:
            raise Underivable(f"no class builds with the defaults: {refusal!r}")

    def _trace(self, class_name, changes):
        symbols.conditions.clear()
        tracer = Tracer()
        changes = self._with_lists(changes)
        with torch.device("meta"), tracer.in_model_code(), tracer:
            built = self._architecture.build(class_name, changes, is_traced=True)
        formulas = {}
        for name, tensor in built.tensors.items():
            sizes, turns = tracer.origin(tensor)
            shape = tuple(
                tidy(size.formula) if isinstance(size, Symbol) else size for size in sizes
            )
            formulas[name] = Formula(shape, turns, optional=name in built.optional)
        return formulas, dict.fromkeys(map(tidy, symbols.conditions))

    def _shorten(self):
        """Go on with fewer layers if they give the same table. Returns what was traced."""
        formulas, modules = self._formulas, self._fold()[0].modules
        with suppress(Exception):
            self._formulas = {name: self._trace(name, self._start)[0] for name in formulas}
            if self._fold()[0].modules == modules:
                return dict(self._start)
        self._formulas = formulas
        return self._architecture.start

    def _with_lists(self, changes):
        """Each list keeps an entry for each layer."""
        lists = {key: each for key, each in self._settings.items() if each.length in changes}
        return {
            key: (each.value * 2)[: changes[each.length]] for key, each in lists.items()
        } | changes

    def _read(self):
        """The settings that the model's code has read, with their values."""
        read = set().union(*(self._architecture.read[name] for name in self._formulas))
        for key in sorted(read - self._settings.keys()):
            if not any(known.startswith(f"{key}.") for known in self._settings):
                self._settings[key] = Setting(None)
        sections = {key.rpartition(".")[0] for key in self._settings if key.endswith("model_type")}
        values = {key: setting.value for key, setting in self._settings.items()}
        values |= self._architecture.start
        return {
            key: value
            for key, value in values.items()
            if not re.fullmatch(_NEUTRAL, key) and _is_read(key, read - sections)
        }

    def _follow(self, switch, flipped, traced, traced_from):
        """Let a switch decide the tensors that differ when it is flipped, if that can be said."""
        on, off = (switch, f"not {switch}") if flipped else (f"not {switch}", switch)
        merged, conditions = {}, {}
        for name, formulas in self._formulas.items():
            if not _is_read(switch, self._architecture.read[name]):
                merged[name] = formulas
                continue
            try:
                others, found = self._trace(name, traced_from | {switch: flipped})
                merged[name] = _merge(formulas, traced[name], others, on, off)
            except Exception:
                return False
            conditions |= {
                f"{off} or {each}": None for each in found if each not in self._conditions
            }
        self._formulas = merged
        self._conditions |= conditions
        return True

    def _other_counts(self):
        read = self._read()
        return {
            key: _other_count(read[key], enough)
            for key, enough in self._fold()[0].counts.items()
            if _is_size(read.get(key)) and not self._settings[key].length
        }

    def _other_values(self):
        changes = {}
        for key, value in self._read().items():
            setting = self._settings[key]
            if not setting.length and (other := _other_value(value, setting.kind)) != value:
                changes[key] = other
        return changes

    def _predicted(self, changes):
        """Frees the changes that the table predicts. Tries them together, and then by halves."""
        if not changes or self._predicts(changes, self._readers(changes)):
            self._free |= changes.keys()
            return changes
        groups = self._bound_together(changes)
        if len(groups) == 1:
            groups = [[key] for key in changes]
        if len(groups) == 1:
            return {}
        predicted = {}
        for half in (groups[: len(groups) // 2], groups[len(groups) // 2 :]):
            predicted |= self._predicted({key: changes[key] for group in half for key in group})
        return predicted

    def _bound_together(self, keys):
        """Groups of settings that an equation joins, so that one cannot change alone."""
        groups = [[key] for key in keys]
        for equation in (settings_in(each) for each in self._conditions if " == " in each):
            joined = [key for group in groups if equation.intersection(group) for key in group]
            groups = [group for group in groups if not equation.intersection(group)]
            groups += [joined] if joined else []
        return groups

    def _readers(self, keys):
        """For each setting, the first class that reads it."""
        read = self._architecture.read
        firsts = {
            next(name for name in self._formulas if _is_read(key, read[name])) for key in keys
        }
        return [name for name in self._formulas if name in firsts]

    def _predicts(self, changes, classes):
        """An axis whose formula was lost becomes one of any size. All else must be exact."""
        must_be_exact = not any(_is_size(self._settings[key].value) for key in changes)
        changes = self._with_lists(self._start | changes)
        expectation = self._expectation(self._written(), changes)
        violated = [
            each for each in self._conditions if not expectation.settings().scope.holds(each)
        ]
        formulas = dict(self._formulas)
        for name in classes:
            try:
                with torch.device("meta"), WithoutValues():
                    built = self._architecture.build(name, changes, is_traced=False)
            except Exception:
                return False
            shapes = {key: tuple(tensor.shape) for key, tensor in built.tensors.items()}
            found = expectation._replace(head=name).compare(Stored(shapes))
            if found.missing or found.gaps or found.unknowns or shapes.keys() - found.claimed:
                return False
            formulas[name] = _without_lost_axes(self._formulas[name], found.misshapen, shapes)
            if formulas[name] is None or (found.misshapen and (violated or must_be_exact)):
                return False
        self._formulas = formulas
        # The code has gone the other way at these, and made the same tensors.
        for condition in violated:
            del self._conditions[condition]
        return True

    def _expectation(self, written, changes):
        config = {}
        values = {key: setting.value for key, setting in self._settings.items()} | changes
        for key, value in values.items():
            *sections, last = key.split(".")
            members = config
            for section in sections:
                members = members.setdefault(section, {})
            members[last] = value
        scheme = self._architecture.scheme
        return Expectation(Library(scheme), with_bases(scheme, written), config)

    def _fold(self):
        if self._folded is None or self._folded[0] != self._formulas:
            folder = Folder({key: self._settings[key] for key in self._read()})
            heads = {name: folder.add(formulas, name) for name, formulas in self._formulas.items()}
            self._folded = dict(self._formulas), (folder, heads)
        return self._folded[1]

    def _written(self):
        folder, heads = self._fold()
        return {
            "name": self._architecture.name,
            "scheme": self._architecture.scheme,
            "generated_from": self._architecture.release,
            "extends": list(self._architecture.bases),
            "classes": [""],
            "heads": heads,
            "defaults": {key: setting.value for key, setting in self._settings.items()},
            "modules": folder.modules,
        }

    def _finish(self):
        written = self._written()
        entries = entries_in_use(with_bases(self._architecture.scheme, written))
        axes = [axis for entry in entries for axis in entry.shape or entry.weight or ()]
        if axes.count(ANY_SIZE) > _MOST_UNKNOWN_AXES * len(axes):
            raise Underivable("too many formulas were lost")

        uses = Counter(key for condition in self._conditions for key in settings_in(condition))
        self._free -= {key for key, count in uses.items() if count > _MOST_CONDITIONS}
        covers = self._covers()
        assumes = [
            f"len({key}) == {len(value)}"
            for key, value in self._read().items()
            if isinstance(value, list) and key in self._free
        ]
        assumes += [
            condition
            for condition in self._conditions
            if not all(
                key in covers or re.fullmatch(_NEUTRAL, key) for key in settings_in(condition)
            )
        ]
        expressions = [each for entry in entries for each in entry.expressions()]
        formulas = [each for each in (*expressions, *assumes) if isinstance(each, str)]
        used = {key for formula in formulas for key in settings_in(formula)}
        if unknown := used - self._settings.keys() - {"layer", "labels"}:
            raise Underivable(f"{min(unknown)} is not saved")
        settings = {key: each for key, each in self._settings.items() if key in used}
        modules = written.pop("modules")
        written |= {
            "defaults": {key: each.value for key, each in settings.items() if each.is_default},
            "derived": {key: "null" for key, each in settings.items() if not each.is_default},
            "aliases": {
                key: list(each.aliases)
                for key, each in self._settings.items()
                if each.aliases and (key in used or key in covers)
            },
            "covers": covers,
            "assumes": assumes,
            "modules": modules,
        }
        if reason := self._expectation(written, {}).settings().uncovered():
            raise Underivable(f"it does not cover the defaults: {reason}")
        return {key: value for key, value in written.items() if value}

    def _covers(self):
        goes_by_position = self._fold()[0].goes_by_position
        covers = {}
        for key, value in self._read().items():
            setting = self._settings[key]
            if key in self._free:
                continue
            if setting.length and not goes_by_position:
                covers[key] = list({str(each): each for each in value}.values())
            else:
                covers[key] = [value]
            if not setting.is_default and value is not None:
                covers[key].append(None)
        return covers


def _is_read(key, read):
    """The members of an object are read with it."""
    parts = key.split(".")
    return any(".".join(parts[: end + 1]) in read for end in range(len(parts)))


def _is_size(value):
    return type(value) is int or (isinstance(value, list) and all(map(_is_size, value)))


def _other_count(value, enough):
    if isinstance(value, list):
        return [_other_count(each, 0) for each in value]
    fewer = max(enough + 1, 4) if enough else value // 2 + 1
    return fewer if fewer < value else value + 1


def _other_value(value, kind):
    if type(value) is int:
        return value * 2 or 1
    if type(value) is float:
        return value * 2 if value >= 0.25 else 0.0 if value else 0.1
    if _is_size(value):
        return [_other_value(each, kind) for each in value]
    if isinstance(value, str) and value in ACT2CLS and "Literal" not in kind:
        return next(each for each in _PLAIN_ACTIVATIONS if each != value)
    if value is None and re.fullmatch(r"(?:int|float|None|[ |])+", kind):
        return 8 if "int" in kind else 0.5
    return value


def _merge(formulas, traced, flipped, on, off):
    """`traced` and `flipped` differ by one switch. `formulas` may follow other switches already."""
    merged = dict(formulas)
    for name, old in traced.items():
        formula, new = formulas[name], flipped.get(name)
        if new is None:
            when = off if formula.when is True else f"{formula.when} and {off}"
            merged[name] = formula._replace(when=when)
            continue
        shape = tuple(
            axis if before == after else tidy(f"({after}) if {on} else ({axis})")
            for axis, before, after in zip(formula.shape, old.shape, new.shape, strict=True)
        )
        optional = formula.optional
        if old.optional != new.optional:
            state = on if new.optional else off
            optional = f"{optional} or {state}" if isinstance(optional, str) else state
        merged[name] = formula._replace(shape=shape, optional=optional)
    for name, new in flipped.items():
        if name not in traced:
            when = f"{formulas[name].when} or {on}" if name in formulas else on
            merged[name] = new._replace(when=when)
    return merged


def _without_lost_axes(formulas, misshapen, shapes):
    """None if more is wrong than the sizes of axes."""
    lost = set()
    for name, expected in misshapen.items():
        if len(expected) != len(shapes[name]):
            return None
        sizes = enumerate(zip(expected, shapes[name], strict=True))
        lost |= {(module_pattern(name), i) for i, (a, b) in sizes if a not in (None, b)}
    if not lost:
        return formulas
    kept = {}
    for name, formula in formulas.items():
        pattern = module_pattern(name)
        shape = [ANY_SIZE if (pattern, i) in lost else axis for i, axis in enumerate(formula.shape)]
        kept[name] = formula._replace(shape=tuple(shape))
    return kept
