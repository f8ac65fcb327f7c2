"""Damage a healthy manifest once or twice: every value that `--fix` writes is the original one.

QLINT_DAMAGES sets how many manifests each setting tries, and `-s` prints the counts.
"""

import copy
import json
import os
import random
import re
from collections import Counter
from math import prod
from pathlib import Path

import pytest

from qlint.cli.main import main
from tests.builders import cache_of
from tests.support import lfs_pointer, lint, write

TRIES = int(os.environ.get("QLINT_DAMAGES", 40))
NAME = "tensor-cache.json"
# Few sizes, so that neighbours are often equal and a wrong number often lands on a boundary.
TENSORS = [([4], "float16"), ([2], "float32"), ([2, 4], "float16"), ([3], "int8"), ([], "uint32")]
DECLARATION = """
[[dialect]]
name = "bare"
files = ["tensor-cache.json"]
[dialect.tensors]
each = "/records/*/records/*"
name = "name"
shape = "shape"
dtype = "dtype"
nbytes = "nbytes"
offset = "byteOffset"
"""


def healthy_cache(generator, metadata, prefixes=("w.",)):
    counts = Counter()

    def tensor():
        prefix = generator.choice(prefixes)
        counts[prefix] += 1
        return f"{prefix}{counts[prefix] - 1}", *generator.choice(TENSORS)

    lengths = [generator.randint(1, 5) for _ in range(generator.randint(1, 3))]
    cache = cache_of(*([tensor() for _ in range(length)] for length in lengths))
    totals = cache["metadata"]
    if len(prefixes) > 1:
        del totals["ParamSize"]
        totals.update({f"{prefix[:-1]}ParamSize": count for prefix, count in counts.items()})
    cache["metadata"] = {key: totals[key] for key in totals if re.search(metadata, key)}
    return cache


def numbers(cache):
    """Each number as (its identity, its container, its key). Identities survive a deletion."""
    for key in cache.get("metadata", {}):
        if re.search("Param(Size|Bytes)$", key):
            yield ("metadata", key), cache["metadata"], key
    for shard in cache["records"]:
        yield (shard["dataPath"], "size"), shard, "nbytes"
        for record in shard["records"]:
            yield (record["name"], "nbytes"), record, "nbytes"
            yield (record["name"], "byteOffset"), record, "byteOffset"
            for axis in range(len(record["shape"])):
                yield (record["name"], f"axis {axis}"), record["shape"], axis


def values(cache):
    return {identity: container[key] for identity, container, key in numbers(cache)}


def change_a_number(cache, generator):
    places = {}
    for (_, kind), container, key in numbers(cache):
        places.setdefault(kind, []).append((container, key))
    if not places:
        return
    container, key = generator.choice(generator.choice(list(places.values())))
    old = int(container[key])
    near = [old + step for step in (-8, -4, -1, 1, 4, 8)]
    far = [0, old // 2, old * 2, generator.randrange(2 * old + 50)]
    new = generator.choice([value for value in near + far if value >= 0 and value != old])
    container[key] = type(container[key])(new)


def swap_offsets(cache, generator):
    if shards := [shard for shard in cache["records"] if len(shard["records"]) > 1]:
        first, second = generator.sample(generator.choice(shards)["records"], 2)
        first["byteOffset"], second["byteOffset"] = second["byteOffset"], first["byteOffset"]


def drop_a_record(cache, generator):
    if shards := [shard for shard in cache["records"] if shard["records"]]:
        records = generator.choice(shards)["records"]
        del records[generator.randrange(len(records))]


def drop_a_shard(cache, generator):
    if cache["records"]:
        del cache["records"][generator.randrange(len(cache["records"]))]


DAMAGES = [change_a_number, change_a_number, swap_offsets, drop_a_record, drop_a_shard]


def hides_a_loss(broken, healthy):
    """Whether a total was changed to just what is left after a loss."""
    records = [record for shard in broken["records"] for record in shard["records"]]
    for key, declared in broken["metadata"].items():
        if key == "ParamBytes":
            left = sum(record["nbytes"] for record in records)
        else:
            prefix = key.removesuffix("ParamSize")
            left = sum(record["name"].startswith(prefix) for record in records)
        if declared == left and declared != healthy["metadata"][key]:
            return True
    return False


def hides_a_wrong_shape(broken, healthy):
    """Whether a shard's last shape was changed, and its nbytes or the shard's size to match."""
    if "ParamBytes" in healthy["metadata"]:
        return False
    originals = {each["name"]: each for shard in healthy["records"] for each in shard["records"]}
    for shard in broken["records"]:
        for last in shard["records"][-1:]:
            original = originals[last["name"]]
            size = original["nbytes"] * prod(last["shape"]) // prod(original["shape"])
            matches = size in (last["nbytes"], shard["nbytes"] - original["byteOffset"])
            if size != original["nbytes"] and matches:
                return True
    return False


def faults_agree(broken, healthy):
    if not healthy["metadata"]:
        return False
    return hides_a_loss(broken, healthy) or hides_a_wrong_shape(broken, healthy)


def fixed(cache):
    write({NAME: json.dumps(cache)})
    assert main(["--fix", "-q", "--format", "concise", NAME]) in (0, 1)
    return json.loads(Path(NAME).read_text())


def lay_out_payloads(cache):
    for path in Path().glob("params_shard_*"):
        path.unlink()
    write({shard["dataPath"]: lfs_pointer(shard["nbytes"]) for shard in cache["records"]})


def damage_and_fix(healthy, generator, counts, *, has_payloads, fix=fixed, kinds=DAMAGES):
    broken = copy.deepcopy(healthy)
    damages = generator.choices(kinds, k=generator.randint(1, 2))
    for damage in damages:
        damage(broken, generator)
    # Two faults that agree exactly give a file that is, byte for byte, another healthy manifest
    # with one wrong number. Only payloads can tell them apart.
    if not has_payloads and faults_agree(broken, healthy):
        counts["undecidable"] += 1
        return
    truth, before, after = values(healthy), values(broken), values(fix(broken))
    written = {key: value for key, value in after.items() if value != before[key]}
    wrong = {key: value for key, value in written.items() if value != truth[key]}
    assert wrong == {}, json.dumps({"healthy": healthy, "broken": broken})
    counts["damaged"] += 1
    counts["values written"] += len(written)


@pytest.mark.parametrize("has_payloads", [False, True], ids=["alone", "payloads"])
@pytest.mark.parametrize("metadata", ["Param", "Size", "none"])
@pytest.mark.parametrize("prefixes", ["w.", "param_", "clip_ vae_"])
def test_every_written_value_is_the_original(prefixes, metadata, has_payloads):
    generator, counts = random.Random(f"{prefixes} {metadata} {has_payloads}"), Counter()
    for _ in range(TRIES):
        healthy = healthy_cache(generator, metadata, prefixes.split())
        if has_payloads:
            lay_out_payloads(healthy)
        damage_and_fix(healthy, generator, counts, has_payloads=has_payloads)
    print(dict(counts))
    assert counts["values written"] > 0


def test_every_written_value_is_the_original_in_a_declared_dialect():
    generator, counts = random.Random(0), Counter()
    write({"qlint.toml": DECLARATION})
    for _ in range(5 * TRIES):
        damage_and_fix(healthy_cache(generator, "none"), generator, counts, has_payloads=False)
    print(dict(counts))
    assert [file.dialect for file in lint(NAME).files] == ["bare"]
    assert counts["values written"] > 0


LAYOUTS = {
    "aligned": (8, 0, False),
    "header": (1, 12, False),
    "aligned after a header": (4, 6, False),
    "tied": (1, 0, True),
}


def move_a_tensor(cache, generator):
    if records := [record for shard in cache["records"] for record in shard["records"]]:
        record = generator.choice(records)
        record["byteOffset"] = abs(record["byteOffset"] + generator.choice([-16, -8, -1, 1, 8, 16]))


def lay_out_again(cache, generator, alignment, start, has_ties):
    """Each byte count and each shard's size includes its padding or not, by the toss of a coin."""

    def padded(size):
        return size + -size % alignment

    for shard in cache["records"]:
        end = start
        for record in shard["records"]:
            record["byteOffset"] = padded(end)
            end = padded(end) + record["nbytes"]
            record["nbytes"] = generator.choice([record["nbytes"], padded(record["nbytes"])])
        shard["nbytes"] = generator.choice([end, padded(end)])
        if has_ties:
            tied = copy.deepcopy(generator.choice(shard["records"]))
            tied["name"] += ".tied"
            shard["records"].insert(generator.randint(0, len(shard["records"])), tied)
    return cache


@pytest.mark.parametrize("files", ["unnamed", "absent", "sized", "unsized"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_written_value_is_the_original_in_other_layouts(layout, files):
    generator, counts = random.Random(f"{layout} {files}"), Counter()
    alignment, start, has_ties = LAYOUTS[layout]
    keys = [f"alignment.value = {alignment}", f"start.value = {start}"]
    keys += ["shared = true"] * has_ties
    keys += ['file.inherit = "dataPath"'] * (files != "unnamed")
    keys += ['file-size.inherit = "size"'] * (files in ("absent", "sized"))
    # The shapes are random, so by chance one may be the odd one among its namesakes.
    write({"qlint.toml": 'rules.siblings = "off"\n' + DECLARATION + "\n".join(keys)})
    has_payloads = files in ("sized", "unsized")
    kinds = [*DAMAGES, *[move_a_tensor] * 5]  # in most of these layouts, only offsets are mended
    for _ in range(TRIES):
        healthy = lay_out_again(healthy_cache(generator, "none"), generator, *LAYOUTS[layout])
        if has_payloads:
            lay_out_payloads(healthy)
        write({NAME: json.dumps(with_sizes_renamed(healthy, "nbytes", "size"))})
        assert lint(NAME).findings == []
        damage_and_fix(
            healthy,
            generator,
            counts,
            has_payloads=has_payloads,
            fix=fixed_as_declared,
            kinds=kinds,
        )
    print(dict(counts))
    assert (counts["values written"] == 0) is has_ties


def with_sizes_renamed(cache, old, new):
    """A shard's size needs a key of its own, or each tensor's `nbytes` would be taken for it."""
    cache = copy.deepcopy(cache)
    for shard in cache["records"]:
        shard[new] = shard.pop(old)
    return cache


def fixed_as_declared(cache):
    return with_sizes_renamed(fixed(with_sizes_renamed(cache, "nbytes", "size")), "size", "nbytes")


def with_one_wrong_number(healthy, generator):
    """Shapes are left out, since `--fix` never changes one."""
    while True:
        broken = copy.deepcopy(healthy)
        change_a_number(broken, generator)
        ((_, kind), _), *_ = values(broken).items() - values(healthy).items()
        if not kind.startswith("axis"):
            return broken


@pytest.mark.parametrize("has_payloads", [False, True], ids=["alone", "payloads"])
@pytest.mark.parametrize("prefixes", ["w.", "param_", "clip_ vae_"])
def test_one_wrong_number_is_mended_where_both_totals_are_kept(prefixes, has_payloads):
    generator = random.Random(f"{prefixes} {has_payloads}")
    for _ in range(TRIES):
        healthy = healthy_cache(generator, "Param", prefixes.split())
        if has_payloads:
            lay_out_payloads(healthy)
        broken = with_one_wrong_number(healthy, generator)
        stays = not has_payloads and has_a_higher_total(broken, healthy)
        assert fixed(broken) == (broken if stays else healthy), json.dumps(broken)


def has_a_higher_total(broken, healthy):
    right = {identity: holder[key] for identity, holder, key in numbers(healthy)}
    return any(
        holder[key] > right[identity]
        for identity, holder, key in numbers(broken)
        if identity[0] == "metadata" or identity[1] == "size"
    )


def test_real_caches(corpus):
    generator, counts = random.Random(0), Counter()
    texts = {path.read_text() for path in corpus.glob("tensor-cache/**/*-cache.json")}
    for healthy in [json.loads(text) for text in sorted(texts) if text.startswith("{")]:
        for _ in range(max(1, TRIES // 60)):
            damage_and_fix(healthy, generator, counts, has_payloads=False)
            result = fixed(broken := with_one_wrong_number(healthy, generator))
            has_totals = "ParamBytes" in healthy["metadata"]
            if has_a_higher_total(broken, healthy):
                assert result == broken
            else:
                assert result in ([healthy] if has_totals else [healthy, broken])
            counts[f"one number, both totals: {has_totals}, mended: {result == healthy}"] += 1
    print(dict(counts))
    assert counts["damaged"] > 0
