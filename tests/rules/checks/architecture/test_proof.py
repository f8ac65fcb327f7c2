"""Every table against the model that transformers itself builds."""

import json
import re

import pytest

pytest.importorskip("torch", reason="needs the transformers extra")
pytest.importorskip("transformers", reason="needs the transformers extra")

from qlint.analysis.names import module_pattern
from qlint.rules.checks.architecture.table import settings_read
from tests.rules.checks.architecture import real, trials
from tests.rules.checks.architecture.models import without
from tests.rules.checks.architecture.support import LIBRARY, compare, table_names

# A table without classes is a tower or a text model, and is proved as a part of another.
PROVED = [name for name in table_names() if LIBRARY.find(name).classes]
VISION_LANGUAGE = [name for name in PROVED if "text_width" in LIBRARY.find(name).let]
#: What the loader rebuilds, ties to another tensor, or does not use.
MAY_BE_ABSENT = re.compile(
    r"pooler\.|final_logits_bias|mask_token|act_fn\.(beta|eps)"
    r"|(predictions|lm_head)\.(decoder\.)?bias|^(marian|pegasus) .*embed_positions"
)
#: Settings of heads that only some classes have, and of layers that transformers never builds.
NOT_VARIED = {"num_labels", "id2label", "token_classification_bias", "num_nextn_predict_layers"}


def test_each_table_is_proved_or_is_a_part_of_one_that_is():
    nested = {each["table"] for name in PROVED for each in LIBRARY.find(name).configs.values()}
    assert set(table_names()) - set(PROVED) - nested == set()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PROVED)
def test_a_table_agrees_with_transformers(name):
    tried = []
    for config, built in trials.trials(LIBRARY.find(name)):
        tried.append(config)
        if "tie_word_embeddings" in config:
            # T5 ties its head whatever it is told, and says so when it saves.
            config = config | {"tie_word_embeddings": built.config["tie_word_embeddings"]}
        for written in (config, built.config):
            for shapes in built.layouts:
                found = compare(written, shapes)
                assert (found.faults(), list(found.unknowns)) == ([], []), written
        shapes = built.layouts[0]
        wider = {name: (*shape, 2) for name, shape in shapes.items()}
        assert compare(config, wider).misshapen.keys() == shapes.keys(), config
    assert _never_varied(LIBRARY.find(name), tried) - NOT_VARIED == set()


def _never_varied(table, configs):
    return {
        key
        for where, part in trials.parts(table).items()
        for key in settings_read(part)
        if len({repr((each[where] if where else each).get(key, "absent")) for each in configs}) < 2
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PROVED)
def test_a_table_requires_each_kind_of_tensor(name):
    config = trials.smallest(LIBRARY.find(name))
    shapes = real.build(config).layouts[0]
    for absent in {module_pattern(each): each for each in shapes}.values():
        if not MAY_BE_ABSENT.search(f"{name} {absent}"):
            others = {each: shape for each, shape in shapes.items() if each != absent}
            assert len(compare(config, others).faults()) == 1, absent


@pytest.mark.parametrize("name", table_names())
def test_a_table_has_the_defaults_of_its_class(name):
    table = LIBRARY.find(name)
    config = real.make_config({"model_type": name})
    saved = json.loads(config.to_json_string(use_diff=False))
    for key in settings_read(table):
        # A class replaces "auto" and -1 by what they stand for.
        if key in saved and table.defaults.get(key, "auto") not in ("auto", -1):
            ours = table.defaults[key]
            assert saved[key] in (ours, [ours] * saved.get("num_hidden_layers", 1)), key


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", VISION_LANGUAGE)
def test_a_head_may_be_absent_only_where_transformers_ties_it(name):
    for outer, inner in ((True, False), (False, True)):
        config = trials.smallest(LIBRARY.find(name)) | {"tie_word_embeddings": outer}
        config["text_config"]["tie_word_embeddings"] = inner
        shapes = real.build(config).layouts[0]
        heads = [each for each in shapes if each.endswith("lm_head.weight")]
        faults = compare(config, without(shapes, *heads)).faults()
        assert len(faults) == len(heads), (outer, inner)
