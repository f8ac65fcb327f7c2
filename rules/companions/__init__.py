"""The files that models of several formats come with.

A file that only one format has is declared beside its `Dialect`, in `dialects/NAME/__init__.py`.
Every run imports these declarations, so they import nothing but the API.
"""

from qlint.api import Companion

MODEL_CONFIG = Companion("config.json", schema="transformers-config", needs_utf8=True)
GENERATION_CONFIG = Companion("generation_config.json", schema="generation-config", needs_utf8=True)

TOKENIZER_JSON = Companion("tokenizer.json", schema="tokenizer", needs_utf8=True)
#: The folder of the chat templates that have names.
MORE_TEMPLATES = "additional_chat_templates"
TOKENIZER_CONFIG = Companion(
    "tokenizer_config.json", schema="tokenizer-config", needs_utf8=True, subfolders=MORE_TEMPLATES
)
SPECIAL_TOKENS = Companion("special_tokens_map.json", schema="tokenizer-config", needs_utf8=True)
ADDED_TOKENS = Companion("added_tokens.json", schema="added-tokens", needs_utf8=True)
CHAT_TEMPLATE = Companion("chat_template.jinja")
PROCESSOR_TEMPLATE = Companion("chat_template.json")
SENTENCEPIECE_FILES = (Companion("tokenizer.model"), Companion("spiece.model"))
VOCAB_JSON = Companion("vocab.json", schema="added-tokens", needs_utf8=True)
VOCAB_TXT = Companion("vocab.txt")
MERGES_TXT = Companion("merges.txt")
#: A dialect whose models get the tokenizer checks lists all of these.
TOKENIZER_FILES = (
    TOKENIZER_JSON,
    TOKENIZER_CONFIG,
    SPECIAL_TOKENS,
    ADDED_TOKENS,
    CHAT_TEMPLATE,
    Companion(pattern=r".+\.jinja"),
    PROCESSOR_TEMPLATE,
    *SENTENCEPIECE_FILES,
    VOCAB_JSON,
    VOCAB_TXT,
    MERGES_TXT,
)

PREPROCESSOR = Companion("preprocessor_config.json", schema="processor-config", needs_utf8=True)
PROCESSOR = PREPROCESSOR._replace(name="processor_config.json")
MODULES = Companion("modules.json", schema="modules", needs_utf8=True, subfolders=r"\d+_\w+|onnx")
SENTENCE_CONFIG = Companion("sentence_bert_config.json", schema="module-config", needs_utf8=True)
PIPELINE = Companion("model_index.json", schema="model-index", needs_utf8=True, subfolders=r"\w+")
#: A dialect whose models have a `saved_folder` lists all of these.
SAVED_FILES = (
    MODEL_CONFIG,
    GENERATION_CONFIG,
    PREPROCESSOR,
    PROCESSOR,
    MODULES,
    SENTENCE_CONFIG,
    PIPELINE,
    Companion("scheduler_config.json"),
)

GPTQ_CONFIG = Companion("quantize_config.json", needs_utf8=True)
MODELOPT_CONFIG = Companion("hf_quant_config.json", needs_utf8=True)
AWQ_CONFIG = Companion("quant_config.json")
QUANTO_MAP = Companion("quanto_qmap.json")
QUANTIZER_FILES = (GPTQ_CONFIG, MODELOPT_CONFIG, AWQ_CONFIG, QUANTO_MAP)


def exported_files(folder: str) -> list[Companion]:
    """The saved files and the tokenizer, of a model that may lie in this folder below them."""
    return [
        each._replace(subfolders="|".join(filter(None, [each.subfolders, folder])))
        for each in (*SAVED_FILES, *TOKENIZER_FILES)
    ]
