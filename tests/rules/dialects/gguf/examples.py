"""The notation for GGUF files in the rules' docstrings. Each line is one of these:

<a tiny llama>                         a whole model with four tokens, for later lines to amend
<a tiny projector>                     an mlp projector that fits it
<big-endian>
<part 1 of 2, with 5 tensors in all>
general.name = "tiny"                  a key, with its value in JSON
output.weight: Q8_0 [4, 32]            a tensor, outermost axis first. "zeros" may follow
"""

import json
import re

from tests.rules.dialects.gguf.builder import Weight, gguf_file, split_keys
from tests.rules.dialects.gguf.models import BYTE_TOKENS, llama_keys, llama_tensors
from tests.rules.dialects.gguf.projectors import projector_keys, projector_tensors
from tests.support import EXAMPLES, write

_TOKENS = ["a", "b", "c", "d"]


def from_example(text):
    keys, tensors, order = {}, {}, "<"
    for line in text.splitlines():
        if line == "<a tiny llama>":
            keys |= llama_keys(_TOKENS, layers=1)
            tensors |= llama_tensors(_TOKENS, layers=1)
        elif line == "<a tiny projector>":
            keys |= projector_keys()
            tensors |= projector_tensors()
        elif line == "<big-endian>":
            order = ">"
        elif match := re.fullmatch(r"<part (\d+) of (\d+), with (\d+) tensors in all>", line):
            keys |= split_keys(*map(int, match.groups()))
        elif match := re.fullmatch(r"(\S+) = (.+)", line):
            keys[match[1]] = json.loads(match[2])
        elif match := re.fullmatch(r"(\S+): (\w+) (\[.*\])( zeros)?", line):
            weight = Weight(tuple(json.loads(match[3])), match[2])
            zeros = bytes(len(weight.content()))
            tensors[match[1]] = weight._replace(data=zeros) if match[4] else weight
        else:
            raise ValueError(f"not in the notation for GGUF examples: {line!r}")
    return gguf_file(keys, tensors, order=order)


def shipped_examples():
    """The files under examples/. To write them: python -m tests.rules.dialects.gguf.examples"""
    keys = {"general.name": "tiny", "general.file_type": 2, **llama_keys(layers=1)}
    tensors = llama_tensors(layers=1, matrices="Q4_0")
    added_token = {"tokenizer.ggml.tokens": [*BYTE_TOKENS, "<|im_end|>"]}
    return {
        "healthy/gguf/model.gguf": gguf_file(keys, tensors),
        "broken/gguf/model.gguf": gguf_file(keys | added_token, tensors),
    }


if __name__ == "__main__":
    write(shipped_examples(), EXAMPLES)
