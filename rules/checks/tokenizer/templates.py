"""Chat templates: whether they can be rendered, and whether they belong to this tokenizer."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from qlint.analysis.names import is_typo
from qlint.api import (
    Cause,
    ChatTemplate,
    Context,
    Model,
    Problem,
    Related,
    Severity,
    Stage,
    Vocabulary,
    listing,
    quote,
    rule,
)
from qlint.api.tokenizer import DEFAULT_TEMPLATE
from qlint.api.wording import did_you_mean
from qlint.rules.checks.tokenizer.files import read_tokenizer
from qlint.rules.checks.tokenizer.texts import in_file, line_span

if TYPE_CHECKING:
    from qlint.rules.readers.jinja import Outline, Word

_CHECK = "template"
_NAME = r"[^\s<>|\uff5c{}%]{1,60}"
#: Other words in brackets, such as `<tools>` and `[INST]`, are often meant as plain text.
_MARKER = rf"<[|\uff5c]{_NAME}[|\uff5c]>|<\|{_NAME}>|<{_NAME}\|>|<(?:start|end)_of_turn>"
#: A shorter token is spelled by chance.
_SHORTEST_TELLING = 3
_MOST_NAMES = 20


class Parsed(NamedTuple):
    template: ChatTemplate
    outline: "Outline"
    vocabulary: Vocabulary


def _outline(text: str, context: Context) -> "Outline | None":
    from qlint.rules.readers.jinja import Outline  # which imports jinja2

    try:
        return Outline(text)
    except RecursionError:
        context.skip(_CHECK, "A chat template is nested too deeply", "template checks")
    except ValueError:
        context.skip(_CHECK, "A chat template has a huge integer", "template checks")
    return None


def _parse_templates(model: Model, context: Context) -> list[Parsed]:
    """Those that a loader uses."""
    tokenizer = context.derive(read_tokenizer, model)
    if tokenizer is None:
        return []
    return [
        Parsed(template, outline, tokenizer.vocabulary)
        for template in tokenizer.vocabulary.templates
        if template.used_by and template.text is not None
        if (outline := _outline(template.text, context))
    ]


def sound_templates(model: Model, context: Context) -> list[Parsed]:
    return [each for each in context.derive(_parse_templates, model) if not each.outline.fault]


def is_marker(text: str) -> bool:
    return re.fullmatch(_MARKER, text) is not None


def markers_of(outline: "Outline") -> dict[str, "Word"]:
    """Each with the first constant that holds it. One that is joined from pieces is not seen."""
    markers: dict[str, Word] = {}
    for constant in outline.constants:
        for marker in re.findall(_MARKER, constant.text):
            markers.setdefault(marker, constant)
    return markers


def _title(template: ChatTemplate) -> str:
    is_default = template.name == DEFAULT_TEMPLATE
    return "the chat template" if is_default else f"the chat template {quote(template.name)}"


def _problem(
    template: ChatTemplate,
    message: str,
    advice: str | None,
    *,
    line: int | None = None,
    word: str = "",
    severity: Severity | None = None,
) -> Problem:
    """`message` goes on from "the chat template". `word` is looked for from the line's start."""
    problem = Problem(
        template.at,
        f"{_title(template)} {message}",
        help=advice,
        severity=severity,
        file=template.file,
        subject=f"{template.name}: {word}" if word else template.name,
        covers=(Cause.TEMPLATE,),
    )
    if line is None:
        return problem
    text = template.text or ""
    start, end = line_span(text, line)
    found = text.find(word, start) if word else -1
    if found >= 0:
        line += text.count("\n", start, found)
        start, end = found, found + len(word)
    if not template.at:
        return problem._replace(span=in_file(text, (start, end)))
    if "\n" in text.strip():
        problem = problem._replace(message=f"{problem.message} (line {line} of the template)")
    return problem._replace(within=(start, end))


@rule("template-invalid", "error", topic="tokenizer", stage=Stage.HINTS)
def template_invalid(model: Model, context: Context) -> Iterator[Problem]:
    """A chat template is not valid Jinja.

    The model loads, and fails at the first conversation. The tags `break`, `continue` and
    `generation` are known. `break` outside a loop is a fault too, and so is `include`.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example chat_template.jinja:
      - {% for message in messages %}{{ message.content }}
      + {% for message in messages %}{{ message.content }}{% endfor %}
    """
    for template, outline, _ in context.derive(_parse_templates, model):
        if fault := outline.fault:
            yield _problem(
                template,
                f"is not valid: {fault.message}",
                "correct it, or copy it again from the source model",
                line=fault.line,
                word=fault.word,
                severity=template.severity,
            )
        else:
            context.verified("the chat template's syntax")


@rule("template-unknown-filter", "error", topic="tokenizer", stage=Stage.HINTS)
def template_unknown_filter(model: Model, context: Context) -> Iterator[Problem]:
    """A chat template uses a filter or a test that Jinja does not have.

    It is an error if every conversation fails on it. Under a condition, a template may use what
    only another engine has, so there a misspelling is a warning and any other name passes. In GGUF
    it is always a warning, since llama.cpp has an engine of its own.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example chat_template.jinja:
      - {% for message in messages %}{{ message.content | strip }}{% endfor %}
      + {% for message in messages %}{{ message.content | trim }}{% endfor %}
    """
    for template, outline, _ in sound_templates(model, context):
        # The first use of each name, unless a later one is sure to fail.
        uses = sorted(outline.unknown_names, key=lambda use: not use.always_fails)
        names = list(dict.fromkeys(use.word.text for use in uses))[:_MOST_NAMES]
        for name in names:
            use = next(use for use in uses if use.word.text == name)
            if use.always_fails or any(is_typo(name, known) for known in use.known):
                is_fatal = use.always_fails and template.used_by != "runtime"
                yield _problem(
                    template,
                    f"uses the {use.kind} {quote(name)}, which Jinja does not have",
                    did_you_mean(name, use.known),
                    line=use.word.line,
                    word=name,
                    severity=None if is_fatal else "warning",
                )


@rule("template-ignores-messages", "warning", topic="tokenizer", stage=Stage.HINTS)
def template_ignores_messages(model: Model, context: Context) -> Iterator[Problem]:
    """A chat template never reads `messages`, so every conversation gives the same prompt.

    The file is empty, holds the target of a link or a server's error page, or is a template in
    another language, such as Ollama's. In GGUF, the bare name of a format such as `chatml` passes.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example chat_template.jinja:
      - ../base/chat_template.jinja
      + {% for message in messages %}{{ message.content }}{% endfor %}
    """
    for template, outline, _ in sound_templates(model, context):
        if "messages" not in outline.reads:
            fault = "never reads messages" if template.text else "is empty"
            yield _problem(
                template,
                f"{fault}, so the conversation is left out of the prompt",
                "copy it again from the source model",
            )


@rule("template-unset-token", "error", topic="tokenizer", stage=Stage.HINTS)
def template_unset_token(model: Model, context: Context) -> Iterator[Problem]:
    """A chat template joins a special token to a string, and the tokenizer has no such token.

    transformers raises an error at the `+`. A template that only prints the token, tests it or
    sets it by itself passes.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example tokenizer_config.json:
        {"bos_token": null}
    Example chat_template.jinja:
      - {{ bos_token + messages[0].content }}
      + {{ messages[0].content }}
    """
    for template, outline, vocabulary in sound_templates(model, context):
        for role, unset in vocabulary.unset_roles.items():
            use = next((each for each in outline.summands if each.text == role), None)
            if use and role not in outline.sets_or_tests:
                problem = _problem(
                    template,
                    f"joins {role} to a string, but the tokenizer has no {role}",
                    f"set {role}, or use this model's own template",
                    line=use.line,
                    word=role,
                )
                place = Related(unset.at, "the tokenizer's settings", unset.file)
                yield problem._replace(related=(place,))


@rule("template-no-default", "warning", topic="tokenizer", stage=Stage.HINTS)
def template_no_default(model: Model, context: Context) -> Iterator[Problem]:
    """A tokenizer has chat templates with names, and none is the default.

    transformers raises an error unless it is told which to use, and llama.cpp falls back on
    ChatML. A file in `additional_chat_templates` hides every template in `tokenizer_config.json`.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example tokenizer_config.json:
      - {"chat_template": [{"name": "chat", "template": "{{ messages[0].content }}"}]}
      + {"chat_template": [{"name": "default", "template": "{{ messages[0].content }}"}]}
    """
    tokenizer = context.derive(read_tokenizer, model)
    templates = tokenizer.vocabulary.templates if tokenizer else ()
    used = [each for each in templates if each.used_by in ("tokenizer", "runtime")]
    if used and all(each.name != DEFAULT_TEMPLATE for each in used):
        first = used[0]
        advice = f"name one {quote(DEFAULT_TEMPLATE)}"
        yield Problem(
            first.at,
            f"there is no default chat template, only {listing([quote(t.name) for t in used])}",
            help=advice if first.at else "save the default one as chat_template.jinja",
            file=first.file,
            subject=DEFAULT_TEMPLATE,
            covers=(Cause.TEMPLATE,),
        )


@rule("template-foreign", "warning", topic="tokenizer", stage=Stage.HINTS)
def template_foreign(model: Model, context: Context) -> Iterator[Problem]:
    """A chat template marks its turns with tokens that this tokenizer does not have.

    It belongs to another model. The markers are spelled out as text, and the model does not know
    where a turn ends. Some models are trained on plain markers, so a template passes if it uses
    the end token, or any added token besides the start token.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example tokenizer.json:
        {"added_tokens": [{"id": 1, "content": "<|im_end|>"}], "model": {"vocab": {"a": 0}}}
    Example chat_template.jinja:
      - {% for message in messages %}{{ message.content }}<|eot_id|>{% endfor %}
      + {% for message in messages %}{{ message.content }}<|im_end|>{% endfor %}
    """
    for template, outline, vocabulary in sound_templates(model, context):
        if not vocabulary.knows_added or "messages" not in outline.reads:
            continue
        markers = markers_of(outline)
        absent = [marker for marker in markers if marker not in vocabulary.added]
        if absent and not _uses_a_token(outline, vocabulary):
            yield _problem(
                template,
                f"writes {listing([quote(each) for each in absent])}, "
                "which the tokenizer does not have as special tokens",
                "it may be another model's: use the template that this one was trained with",
                line=markers[absent[0]].line,
                word=absent[0],
            )


def _uses_a_token(outline: "Outline", vocabulary: Vocabulary) -> bool:
    """Many tokenizers share their start token, so that one proves nothing."""
    if "eos_token" in outline.reads:
        return True
    written = "\0".join(constant.text for constant in outline.constants)
    tokens = vocabulary.added.keys() - {vocabulary.start_text}
    if vocabulary.end:
        tokens.add(vocabulary.end.text)
    return any(len(text) >= _SHORTEST_TELLING and text in written for text in tokens)


@rule("template-copy-stale", "warning", topic="tokenizer", stage=Stage.LAST)
def template_copy_stale(model: Model, context: Context) -> Iterator[Problem]:
    """The chat template in `tokenizer_config.json` differs from the one in `chat_template.jinja`.

    transformers takes the file without a word, so an edit of the copy does nothing, while older
    loaders read only the copy. Comments and layout may differ. So may `chat_template.json`, which
    is the processor's own.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example chat_template.jinja:
        User: {{ messages[0].content }}
    Example tokenizer_config.json:
      - {"chat_template": "Human: {{ messages[0].content }}"}
      + {"chat_template": "User: {{ messages[0].content }}"}
    """
    parsed = sound_templates(model, context)
    used = {each.template.name: each for each in parsed if each.template.used_by == "tokenizer"}
    if not used or context.reported(Cause.TEMPLATE):
        return
    templates = parsed[0].vocabulary.templates
    with_a_file = {each.name for each in templates if each.used_by == "tokenizer"}
    for copy in templates:
        if copy.used_by or not copy.text:
            continue
        problem = Problem(
            copy.at,
            f"{_title(copy)} is ignored, since others have files of their own",
            help="move it to additional_chat_templates, or delete it",
            file=copy.file,
            subject=copy.name,
        )
        if copy.name not in with_a_file:
            yield problem
        elif copy.name in used and _differs(copy.text, used[copy.name], context):
            file = used[copy.name].template.file
            yield problem._replace(
                message=f"{_title(copy)} differs from {file}, which is used in its place",
                help="keep the right one in that file, and delete this copy",
                related=(Related((), "the one that is used", file),),
            )


def _differs(text: str, used: Parsed, context: Context) -> bool:
    if text == used.template.text:
        return False
    outline = _outline(text, context)
    return outline is not None and outline.shape != used.outline.shape
