"""The modules of sentence-transformers."""

import pytest

from tests.builders import safetensors_index
from tests.rules.checks.folder.support import GRAPH, WEIGHTS
from tests.support import DELETE, edited, found, write

POOLING, DENSE, LAST = "1_Pooling/config.json", "2_Dense/config.json", "4_Dense/config.json"
SETTINGS = "sentence_bert_config.json"
FOLDERS = ["", "1_Pooling", "2_Dense", "3_Normalize", "4_Dense"]
MODEL = {
    "modules.json": [
        {
            "name": str(n),
            "path": path,
            "type": f"sentence_transformers.{path[2:] or 'Transformer'}",
        }
        for n, path in enumerate(FOLDERS)
    ],
    "config.json": {"model_type": "bert", "hidden_size": 8, "max_position_embeddings": 16},
    SETTINGS: {"max_seq_length": 16},
    POOLING: {"word_embedding_dimension": 8, "pooling_mode_mean_tokens": True},
    DENSE: {"in_features": 8, "out_features": 4},
    LAST: {"in_features": 4, "out_features": 2},
    "model.onnx": GRAPH,
    "2_Dense/model.safetensors": WEIGHTS,
}
WRONG_DENSE = f"E module-mismatch {DENSE}#/in_features"
TOO_LONG = f"E module-mismatch {SETTINGS}#/max_seq_length"
NO_POOLING = "E folder-incomplete modules.json#/1/path"


def save(changes):
    """The keys are a file's name and a pointer into it, with `#` between them."""
    pointers = {
        "/" + name.replace("/", "~1") + pointer: value
        for place, value in changes.items()
        for name, _, pointer in [place.partition("#")]
    }
    write(edited(MODEL, pointers))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({f"{DENSE}#/in_features": 12}, [WRONG_DENSE]),
        ({f"{LAST}#/in_features": 8}, [f"E module-mismatch {LAST}#/in_features"]),
        ({f"{POOLING}#/pooling_mode_cls_token": True}, [WRONG_DENSE]),
        ({f"{POOLING}#/pooling_mode_cls_token": True, f"{DENSE}#/in_features": 16}, []),
        ({POOLING: {"embedding_dimension": 8, "pooling_mode": "cls"}}, []),
        ({POOLING: {"embedding_dimension": 8, "pooling_mode": ["cls", "max"]}}, [WRONG_DENSE]),
        (
            {f"{POOLING}#/word_embedding_dimension": 12},
            [f"W module-mismatch {POOLING}#/word_embedding_dimension"],
        ),
        ({"config.json#/hidden_size": 12}, [WRONG_DENSE]),
        ({"config.json#/hidden_size": 12, "config.json#/word_embed_proj_dim": 8}, []),
        ({"config.json#/hidden_size": 12, "config.json#/auto_map": {"AutoModel": "a.B"}}, []),
        ({f"{DENSE}#/in_features": 12, "modules.json#/2/type": "acme.Dense"}, []),
        ({f"{DENSE}#/in_features": 12, f"{DENSE}#/module_input_name": "token_embeddings"}, []),
        ({f"{SETTINGS}#/max_seq_length": 17}, [TOO_LONG]),
        ({"config.json#/model_type": "roberta"}, [TOO_LONG]),
        ({"config.json#/model_type": "roberta", f"{SETTINGS}#/max_seq_length": 14}, []),
        ({"config.json#/model_type": "modernbert", f"{SETTINGS}#/max_seq_length": 17}, []),
        ({"config.json#/position_embedding_type": "rotary", f"{SETTINGS}#/max_seq_length": 17}, []),
        ({f"{DENSE}#/in_features": "8"}, [f"E schema-violation {DENSE}#/in_features"]),
        ({POOLING: DELETE}, [NO_POOLING]),
        ({POOLING: DELETE, "1_Pooling/README.md": "words"}, [NO_POOLING]),
        ({"modules.json#/1/path": DELETE}, ["E schema-violation modules.json#/1"]),
        ({"modules.json": [{"Key": "another tool's"}]}, []),
    ],
)
def test_modules(changes, expected):
    save(changes)
    assert found() == expected


@pytest.mark.parametrize("named", [*MODEL])
def test_a_finding_is_the_same_whichever_file_is_named(named):
    save({f"{DENSE}#/in_features": 12})
    assert found(named) == [WRONG_DENSE]


def test_a_model_in_an_unlisted_folder_is_no_module():
    save({f"{DENSE}#/in_features": 12, "other/a.onnx": GRAPH})
    assert found("other") == []


def test_an_index_without_its_shards_needs_no_module():
    write({"modules.json": MODEL["modules.json"]})
    write({"model.safetensors.index.json": safetensors_index()})
    assert found() == []
