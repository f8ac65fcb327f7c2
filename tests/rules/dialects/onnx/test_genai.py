"""Past and present pairs, and genai_config.json."""

import json

import pytest

from qlint.rules.tables import read_generated
from tests.rules.dialects.onnx.decoders import CONFIG, decoder
from tests.rules.dialects.onnx.support import FAILS, RUNS, findings, model, save
from tests.support import DELETE, edited, lint, write

FILE = "genai_config.json"
MODEL, DECODER = f"{FILE}#/model", f"{FILE}#/model/decoder"

CASES = [
    ({}, None, RUNS),
    ({"/search/max_length": 16, "/model/eos_token_id": 5}, None, RUNS),
    ({"/model/decoder/inputs": DELETE, "/model/decoder/outputs": DELETE}, None, RUNS),
    ({"/model/decoder/filename": "./model.onnx"}, None, RUNS),
    ({"/model/decoder/filename": "modle.onnx"}, f"E payload-missing {DECODER}/filename", FAILS),
    (
        {"/model/decoder/outputs/logits": "scores"},
        f"E genai-name-unmatched {DECODER}/outputs/logits",
        FAILS,
    ),
    (
        {"/model/decoder/inputs/past_key_names": "past.%d.key"},
        f"E genai-name-unmatched {DECODER}/inputs/past_key_names",
        FAILS,
    ),
    (
        {"/model/decoder/outputs/present_key_names": "new.%d"},
        f"E genai-name-unmatched {DECODER}/outputs/present_key_names",
        FAILS,
    ),
    (
        {"/model/decoder/inputs/input_ids": "tokens"},
        f"E genai-name-unmatched {DECODER}/inputs/input_ids",
        FAILS,
    ),
    ({"/model/decoder/inputs/position_ids": "positions"}, None, RUNS),
    ({"/model/type": "decoder"}, None, RUNS),
    ({"/model/type": "Llama"}, f"E genai-type-unknown {MODEL}/type", FAILS),
    ({"/model/type": "gpt_oss"}, f"E genai-type-unknown {MODEL}/type", FAILS),
    ({"/model/type": "mistrl"}, f"E genai-type-unknown {MODEL}/type", FAILS),
    ({"/model/type": "qwen9"}, f"W genai-type-unknown {MODEL}/type", FAILS),
    ({"/model/type": DELETE}, f"E genai-type-unknown {MODEL}", FAILS),
    ({"/model/vocab_size": 5}, f"E vocab-size-mismatch {MODEL}/vocab_size", FAILS),
    ({"/model/vocab_size": 7}, f"E vocab-size-mismatch {MODEL}/vocab_size", FAILS),
    ({"/model/vocab_size": "6"}, f"E schema-violation {MODEL}/vocab_size", FAILS),
    ({"/model/eos_token_id": [5, 6]}, f"E token-out-of-range {MODEL}/eos_token_id/1", FAILS),
    ({"/model/bos_token_id": 6}, f"W token-out-of-range {MODEL}/bos_token_id", RUNS),
    ({"/model/context_length": DELETE}, f"E context-length-invalid {MODEL}", FAILS),
    ({"/model/context_length": 0}, f"E context-length-invalid {MODEL}/context_length", FAILS),
    ({"/search/max_length": 17}, f"E context-length-invalid {FILE}#/search/max_length", FAILS),
    (
        {"/model/decoder/num_hidden_layers": 3},
        f"W config-mismatch {DECODER}/num_hidden_layers",
        RUNS,
    ),
    (
        {"/model/decoder/num_key_value_heads": 1},
        f"W config-mismatch {DECODER}/num_key_value_heads",
        RUNS,
    ),
    ({"/model/decoder/head_size": 4}, f"W config-mismatch {DECODER}/head_size", RUNS),
    ({"/model/decoder": []}, f"E schema-violation {DECODER}", FAILS),
    ({"/model": 1}, f"E schema-violation {MODEL}", FAILS),
]


@pytest.mark.parametrize(("changes", "expected", "_"), CASES)
def test_the_config_against_its_decoder(changes, expected, _):
    write({FILE: edited(CONFIG, changes)})
    assert findings(decoder()) == ([expected] if expected else [])


def test_a_fault_is_reported_once_whichever_file_is_named():
    write({FILE: edited(CONFIG, {"/search/max_length": 17})})
    for name in ("a.onnx", "model.onnx"):
        save(decoder(), name)
    expected = [f"E context-length-invalid {FILE}#/search/max_length"]
    assert findings() == findings(paths=FILE) == findings(paths="model.onnx") == expected


def test_a_config_without_models():
    write({FILE: CONFIG})
    assert findings() == []
    assert findings(payloads="require") == [f"E payload-missing {DECODER}/filename"]


def test_a_decoder_in_a_subfolder():
    config = edited(CONFIG, {"/model/decoder/filename": "text/m.onnx", "/model/vocab_size": 7})
    write({FILE: config})
    save(decoder(), "text/m.onnx")
    assert findings() == [f"E vocab-size-mismatch {MODEL}/vocab_size"]
    assert lint().findings[0].line == 4


def test_the_stages_of_a_pipeline_must_be_there():
    stages = [{"embed": {"filename": "model.onnx"}, "head": {"filename": "head.onnx"}}]
    write({FILE: edited(CONFIG, {"/model/decoder/pipeline": stages})})
    assert findings(decoder()) == [f"E payload-missing {DECODER}/pipeline/0/head/filename"]


def test_other_names_need_the_config_to_say_so():
    write({FILE: edited(CONFIG, {"/model/decoder/inputs": DELETE})})
    assert findings(decoder(past="kv.%d.%s")) == [f"E genai-name-unmatched {DECODER}"]
    names = {"past_key_names": "kv.%d.key", "past_value_names": "kv.%d.value"}
    write({FILE: edited(CONFIG, {"/model/decoder/inputs": names})})
    assert findings() == []


def test_decoders_of_other_forms_pass():
    write({FILE: CONFIG})
    assert findings(decoder(layers=0)) == []
    hybrid = decoder(layers=1)
    hybrid.graph.input.add(name="past_key_values.1.conv_state").type.tensor_type.elem_type = 1
    assert findings(hybrid) == []
    write(
        {
            FILE: {
                "model": {
                    "type": "parakeet_tdt",
                    "joiner": {},
                    "decoder": {"filename": "model.onnx"},
                }
            }
        }
    )
    assert findings("(float x) => (float y) { y = Neg(x) }") == []


def test_an_input_that_the_config_calls_otherwise_gets_no_value():
    masked = decoder()
    masked.graph.input.add(name="attention_mask").type.tensor_type.elem_type = 7
    write({FILE: CONFIG})
    assert findings(masked) == []
    write({FILE: edited(CONFIG, {"/model/decoder/inputs/attention_mask": "mask"})})
    assert findings() == [f"E genai-name-unmatched {DECODER}/inputs/attention_mask"]


def test_the_table_of_model_types_is_not_stale():
    genai = pytest.importorskip("onnxruntime_genai")
    from tools.genai_model_types import derive

    table = read_generated("genai-model-types.json")
    if genai.__version__ != table["onnxruntime-genai"]:  # deriving it takes many seconds
        assert derive()["types"] == table["types"], "run python -m tools.genai_model_types"
    assert {"llama", "whisper"} < set(table["types"])


def test_a_config_that_does_not_parse():
    write({FILE: json.dumps(CONFIG)[:-1]})
    assert findings(decoder()) == [f"E syntax-error {FILE}#"]


def test_a_past_without_a_present():
    result = decoder()
    del result.graph.output[-1]
    expected = "kv-pair-missing /graph/input/past_key_values.1.value"
    assert findings(result) == [f"W {expected}"]
    write({FILE: CONFIG})
    assert findings() == [f"E {expected}"]


def test_without_a_config_presents_may_have_any_name():
    assert findings(decoder(present="next.%d.%s")) == []


@pytest.mark.parametrize(
    ("past", "present", "expected"),
    [
        ("float[1, 2, 15, 8]", "float[1, 2, 1, 8]", None),
        ("float[1, 2, 8, 15]", "float[1, 2, 8, 1]", None),
        ("float[1, H, P, 8]", "float[1, 4, T, D]", None),
        ("float[1, 2, P, 8]", "float[1, 4, T, 8]", "W kv-shape-mismatch %s/shape"),
        ("float[1, 2, 16, 8]", "float[1, 2, 16, 4]", "W kv-shape-mismatch %s/shape"),
        ("float[2, 1, 2, P, 8]", "float[2, 1, 2, T, 4]", "W kv-shape-mismatch %s/shape"),
        ("float[1, 2, P, 8]", "float[2, T, 8]", "W kv-shape-mismatch %s/shape"),
        ("float[1, 2, P, 8]", "float16[1, 2, T, 8]", "E io-pair-mismatch %s/elem_type"),
    ],
)
def test_past_against_present(past, present, expected):
    result = model(f"""({past} past_key_self_0, float[1, 2, P, 8] past_value_self_0)
        => ({present} present_key_self_0, float[1, 2, T, 8] present_value_self_0) {{
          present_key_self_0, present_value_self_0 = com.microsoft.Opaque(past_key_self_0)
        }}""")
    place = "/graph/output/present_key_self_0"
    assert findings(result) == ([expected % place] if expected else [])
