"""What the `gguf` package writes is clean, and qlint's reader sees what its reader sees."""

import numpy
import pytest

from qlint.rules.dialects.gguf.ggml_types import TYPES
from tests.rules.dialects.gguf.models import llama_keys, llama_tensors
from tests.rules.dialects.gguf.support import NAME, inventory_of, manifest_of
from tests.support import found, skipped

gguf = pytest.importorskip("gguf")


def write_llama(kind="F16", alignment=None, **options):
    writer = gguf.GGUFWriter(NAME, "llama", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    for key, value in list(llama_keys().items())[1:]:
        adders = {int: "add_uint32", float: "add_float32", str: "add_string", list: "add_array"}
        getattr(writer, adders[type(value)])(key, value)
    for width in ("uint8", "int8", "uint16", "int16", "int32", "uint64", "int64", "float64"):
        getattr(writer, f"add_{width}")(f"sample.{width}", 100)
    writer.add_bool("sample.bool", True)
    writer.add_array("sample.numbers", [3, -1, 2])
    random = numpy.random.default_rng(0)
    for name, weight in llama_tensors().items():
        values = random.normal(size=weight.shape).astype("float32")
        stored = gguf.GGMLQuantizationType[kind if values.ndim > 1 else "F32"]
        writer.add_tensor(name, gguf.quantize(values, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def assert_both_readers_agree(path):
    theirs = gguf.GGUFReader(path)
    assert [
        (item.name, item.written.shape[::-1], item.written.dtype, item.start, item.nbytes)
        for item in inventory_of(path).items
        if item.file is None
    ] == [
        (each.name, tuple(each.shape), each.tensor_type.name, each.data_offset, each.n_bytes)
        for each in theirs.tensors
    ]
    metadata = manifest_of(path).document.data["metadata"]
    assert list(metadata) == [key for key in theirs.fields if not key.startswith("GGUF.")]
    for key, entry in metadata.items():
        contents = theirs.fields[key].contents()
        assert entry["value"] == contents if "value" in entry else entry["length"] == len(contents)


@pytest.mark.parametrize("kind", ["F32", "F16", "BF16", "Q4_0", "Q5_1", "Q8_0", "MXFP4"])
@pytest.mark.parametrize("alignment", [None, 64])
def test_a_written_model(kind, alignment):
    write_llama(kind, alignment)
    assert found(deep=True) == []
    assert skipped() == {NAME: []}
    assert_both_readers_agree(NAME)


def test_a_big_endian_model():
    write_llama(endianess=gguf.GGUFEndian.BIG)
    assert found(deep=True) == [f"N big-endian {NAME}#/byte_order"]
    assert_both_readers_agree(NAME)


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_a_split_model(small_first_shard):
    write_llama(split_max_tensors=8, small_first_shard=small_first_shard)
    assert found(deep=True) == []
    assert list(skipped().values()) == [[]] * (3 + small_first_shard)


def test_the_types_have_the_packages_ids_and_sizes():
    for kind, (elements, size) in gguf.GGML_QUANT_SIZES.items():
        ours = TYPES[kind.name]
        assert (ours.id, ours.dtype.block_elements) == (kind.value, elements)
        # gguf 0.19 still counts two floats of 32 bits in Q8_1, where ggml has 16.
        assert ours.dtype.nbytes(elements) == (36 if kind.name == "Q8_1" else size)


def test_the_files_of_llama_cpps_tools(shared):
    paths = sorted((shared / "cases/gguf").glob("*/*.gguf"))
    assert paths
    for path in paths:
        assert_both_readers_agree(str(path))
