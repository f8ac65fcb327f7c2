import json
from pathlib import Path

import jsonschema
import jsonschema_rs
import pytest

from qlint.rules.checks.architecture.library import (
    FOLDER,
    GENERATED,
    Library,
    generated_names,
    read_built_in,
)
from qlint.rules.checks.architecture.table import check_table, entries_in_use
from tests.rules.checks.architecture.support import LIBRARY, table_names
from tests.support import ROOT, write

SCHEMA = json.loads((ROOT / "schemas/architecture.schema.json").read_text("utf-8"))
SCHEMES = sorted(folder.name for folder in Path(FOLDER).iterdir())


def written_tables(scheme):
    folder = Path(FOLDER, scheme)
    names = [path.relative_to(folder).with_suffix("").as_posix() for path in folder.rglob("*.toml")]
    return {name: read_built_in(scheme, name) for name in names}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_file_passes_the_schema_and_is_named_after_its_table(scheme):
    validator = jsonschema.Draft202012Validator(SCHEMA)
    for name, written in written_tables(scheme).items():
        assert written is not None, name
        assert written.get("scheme", "transformers") == scheme, name
        assert [error.message for error in validator.iter_errors(written)] == [], name


@pytest.mark.parametrize("scheme", SCHEMES)
def test_what_is_extended_exists_and_each_family_is_extended(scheme):
    tables = written_tables(scheme)
    extended = {base for written in tables.values() for base in written.get("extends", ())}
    assert extended - tables.keys() == set()
    assert {name for name in tables if "/" in name} - extended <= {f"families/{GENERATED}"}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_name_in_a_table_means_something(scheme):
    library = Library(scheme)
    for name in table_names(scheme):
        table = library.find(name)
        check_table(table)
        for entry in entries_in_use(table):
            if entry.config:
                assert entry.module in library.find(table.configs[entry.config]["table"]).modules


@pytest.mark.parametrize(
    "name", ["", "LLAMA", "families/decoder", "../transformers/llama", "llama\0", "x" * 5000]
)
def test_a_model_can_name_only_a_table(name):
    assert LIBRARY.find(name) is None
    assert LIBRARY.find_generated(name) is None


@pytest.mark.parametrize("scheme", ["transformers", "diffusers"])
def test_each_generated_table_is_sound_and_has_no_written_one(scheme):
    validator = jsonschema_rs.validator_for(SCHEMA)
    names = generated_names(scheme)
    assert names and set(names).isdisjoint(table_names(scheme))
    for name in names:
        written = json.loads(Path(FOLDER, scheme, GENERATED, f"{name}.json").read_bytes())
        assert (written["name"], written["scheme"]) == (name, scheme)
        assert validator.is_valid(written), name
        check_table(Library(scheme).find_generated(name))


def test_the_list_of_architectures_says_where_each_table_is_from(cli):
    write({"qlint.toml": 'architectures = ["a.toml"]', "a.toml": 'name = "opt"\nextends = ["opt"]'})
    rows = [tuple(line.split()) for line in cli("--list-architectures").out.splitlines()]
    origins = {(scheme, name): origin for scheme, name, origin in rows}
    assert len(origins) == len(rows)
    assert origins["transformers", "opt"] == "own"
    assert origins["transformers", "llama"] == origins["gguf", "llama"] == "written"
    assert origins["transformers", "resnet"] == "generated"
    assert origins["diffusers", "AutoencoderKL"] == "written"
