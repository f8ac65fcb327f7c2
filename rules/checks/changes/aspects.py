"""What `--against` finds besides tensors: settings, the tokenizer and the chat template."""

from collections.abc import Iterator

from qlint.analysis.names import name_pattern
from qlint.api import Aspect, AspectChange, Cause, Context, Model, Problem, Stage, listing, rule
from qlint.api.aspects import AspectKind
from qlint.rules.checks.changes.conversions import conversion_table
from qlint.rules.checks.conversion import NOT_CONVERTED


@rule("settings-changed", "warning", topic="changes", stage=Stage.LAST)
def settings_changed(model: Model, context: Context) -> Iterator[Problem]:
    """With `--against`: a setting or a block size is not what it was.

    The model loads, and computes something else. A key that only one version has counts only where
    its absence is known to matter, as for the rope base. What records how a file was written, such
    as a library's version, is left out. A conversion is held against its source.

    Options: --against old

    Example old/model.gguf:
        <a tiny llama>
        llama.rope.freq_base = 500000.0
    Example model.gguf:
        <a tiny llama>
      - llama.rope.freq_base = 10000.0
      + llama.rope.freq_base = 500000.0
    """
    for change in _changes(context, "setting"):
        aspect = change.after
        if aspect.tensor is not None:
            subject = f"{aspect.name} of {aspect.tensor}"
            group = aspect.name, str(change.before.setting.value), str(aspect.setting.value)
            yield _problem(change)._replace(subject=subject, group=group)
        elif not (_is_reported(aspect, context) or _counts_lost_layers(aspect, model, context)):
            yield _problem(change)._replace(group=name_pattern(aspect.name))


@rule("tokenizer-changed", "warning", topic="changes", stage=Stage.LAST)
def tokenizer_changed(model: Model, context: Context) -> Iterator[Problem]:
    """With `--against`: the tokenizer has other tokens, or splits a text in another way.

    The same text then becomes other ids. The usual cause is the tokenizer of a sibling model.

    Options: --against old

    Example old/model.gguf:
        <a tiny llama>
        tokenizer.ggml.tokens = ["a", "b", "c", "d"]
    Example model.gguf:
        <a tiny llama>
      - tokenizer.ggml.tokens = ["a", "c", "b", "d"]
      + tokenizer.ggml.tokens = ["a", "b", "c", "d"]
    """
    changes = _changes(context, "tokenizer")
    if changes:
        problem = _problem(changes[0])
        if others := [change.after.name for change in changes[1:]]:
            problem = problem._replace(help=f"these differ too: {listing(others)}")
        yield problem


@rule("chat-template-changed", "warning", topic="changes", stage=Stage.LAST)
def chat_template_changed(model: Model, context: Context) -> Iterator[Problem]:
    """With `--against`: a chat template has another text, is gone, or is new.

    A chat then reaches the model in another form. Moving a template to a file of its own is no
    change.

    Options: --against old

    Example old/model.gguf:
        <a tiny llama>
        tokenizer.chat_template = "User: {{ messages }}"
    Example model.gguf:
        <a tiny llama>
      - tokenizer.chat_template = "Human: {{ messages }}"
      + tokenizer.chat_template = "User: {{ messages }}"
    """
    return map(_problem, _changes(context, "template"))


def _is_reported(aspect: Aspect, context: Context) -> bool:
    """A conversion whose setting contradicts the model has that one fault."""
    setting = aspect.setting
    if not setting.at:
        return False
    if context.reported(Cause.setting(setting.key)):
        return True
    if setting.file or not context.source:
        return False
    if aspect.is_written:
        return context.reported(setting.at)
    return aspect.name in conversion_table()["needed"] and context.reported(Cause.ABSENT_KEY)


def _counts_lost_layers(aspect: Aspect, model: Model, context: Context) -> bool:
    """Their tensors are reported, as an error."""
    if aspect.name != "layers":
        return False
    return any(each.rule == NOT_CONVERTED for each in context.fidelity(model).differences)


def _changes(context: Context, kind: AspectKind) -> list[AspectChange]:
    return [change for change in context.changed_aspects if change.after.kind == kind]


def _problem(change: AspectChange) -> Problem:
    _, at, file = change.after.setting
    span = None if at else (0, 0)  # a whole file, which need not be JSON
    return Problem(at, change.message, file=file, subject=change.after.name, span=span)
