from hypothesis import given
from hypothesis import strategies as st

from qlint.rules.dialects.gguf import keys
from tests.fuzz.gguf import SEEDS, any_file
from tests.rules.dialects.gguf.architectures import sample
from tests.rules.dialects.gguf.builder import Typed

_HEADER_BYTES = 1400
_PATCHES = st.binary(min_size=1, max_size=2) | st.sampled_from([bytes(8), b"\xff" * 8, b"\xff" * 4])
_NUMBERS = st.sampled_from([0, 1, 2, 3, 64, 2**31 - 1])
_VALUES = st.one_of(
    _NUMBERS,
    st.floats(width=32),
    st.sampled_from(
        ["", "none", "gpt2", True, Typed("i64", -1), [["a"]], [1] * 2000, "x" * 70_000]
    ),
    st.lists(_NUMBERS | st.just(-1), max_size=3),
)
_SAMPLES = [sample(form) for form in ("llama/experts", "gemma4", "qwen35moe", "deepseek2", "bert")]


@given(
    st.sampled_from(SEEDS),
    st.lists(st.tuples(st.integers(0, _HEADER_BYTES), _PATCHES), max_size=3),
    st.none() | st.integers(0, 2 * _HEADER_BYTES),
)
def test_damaged_bytes_give_findings_and_never_a_crash(seed, patches, length):
    raw = bytearray(seed)
    for at, patch in patches:
        at %= len(seed)
        raw[at : at + len(patch)] = patch
    any_file(bytes(raw[:length]))


@given(st.sampled_from(_SAMPLES), st.data())
def test_any_value_of_any_key_gives_findings_and_never_a_crash(model, data):
    architecture = model.keys[keys.ARCHITECTURE]
    known = [*(f"{architecture}.{name}" for name in keys.SETTING_TYPES), *keys.GENERAL_TYPES]
    names = st.sampled_from(list(model.keys)) | st.sampled_from([*known, *keys.SPLIT_TYPES])
    changes = data.draw(st.dictionaries(names, _VALUES, min_size=1, max_size=3))
    any_file(model._replace(keys=model.keys | changes).file(model.required))
