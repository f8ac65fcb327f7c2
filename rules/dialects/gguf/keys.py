"""The keys that llama.cpp reads, and the value types that it accepts for each."""

from qlint.api import Path
from qlint.rules.tables import read_data_file

METADATA = ("metadata",)

ALIGNMENT = "general.alignment"
ARCHITECTURE = "general.architecture"
SPLIT_NUMBER = "split.no"
SPLIT_COUNT = "split.count"
SPLIT_TENSORS = "split.tensors.count"
TOKENIZER = "tokenizer.ggml.model"
PRE_TOKENIZER = "tokenizer.ggml.pre"
TOKENS = "tokenizer.ggml.tokens"
SCORES = "tokenizer.ggml.scores"
TOKEN_TYPES = "tokenizer.ggml.token_type"
MERGES = "tokenizer.ggml.merges"
TOKEN_TYPE_COUNT = "tokenizer.ggml.token_type_count"
BOS, EOS = "tokenizer.ggml.bos_token_id", "tokenizer.ggml.eos_token_id"
TEMPLATE = "tokenizer.chat_template"
ADD_BOS = "tokenizer.ggml.add_bos_token"

#: Its schema says what each part holds.
TABLE = read_data_file("gguf.toml")
TOKEN_IDS = [f"tokenizer.ggml.{role}_token_id" for role in TABLE["special_tokens"]]
LAYERED_SETTINGS: list[str] = TABLE["layered_settings"]

_TYPES: dict[str, dict[str, list[str]]] = TABLE["keys"]
GENERAL_TYPES = _TYPES["general"] | {key: ["u32"] for key in TOKEN_IDS}
SPLIT_TYPES = _TYPES["split"]
COMMON_SETTING_TYPES = _TYPES["common_settings"]
SETTING_TYPES = COMMON_SETTING_TYPES | _TYPES["other_settings"]


def key_at(key: str) -> Path:
    return (*METADATA, key)
