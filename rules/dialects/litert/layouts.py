"""The slots that qlint reads, under their names in LiteRT's schemas."""

from qlint.rules.readers.flatbuffer import BYTES, STRING, Layout, Numbers, Variant, Vector

#: A table of which only the bounds are checked.
_OPAQUE: Layout = {}
_INDEXES = Vector("i")

_BLOCKWISE: Layout = {
    0: ("scales", "i"),
    1: ("zero_points", "i"),
    2: ("block_size", "i"),
    3: ("block_shape", _INDEXES),
}
_QUANTIZATION: Layout = {
    2: ("scale", Numbers("f")),
    3: ("zero_point", Numbers("q")),
    4: ("details_type", "B"),
    5: ("details", Variant(2, _BLOCKWISE)),
    6: ("quantized_dimension", "i"),
}
_TENSOR: Layout = {
    0: ("shape", _INDEXES),
    1: ("type", "b"),
    2: ("buffer", "I"),
    3: ("name", STRING),
    4: ("quantization", _QUANTIZATION),
    5: ("is_variable", "B"),
    6: ("sparsity", _OPAQUE),
    7: ("shape_signature", _INDEXES),
    10: ("external_buffer", "I"),
}
_OPERATOR: Layout = {
    0: ("opcode_index", "I"),
    1: ("inputs", _INDEXES),
    2: ("outputs", _INDEXES),
    4: ("builtin_options", _OPAQUE),
    5: ("custom_options", BYTES),
    9: ("large_custom_options_offset", "Q"),
    10: ("large_custom_options_size", "Q"),
}
_SUBGRAPH: Layout = {
    0: ("tensors", Vector(_TENSOR)),
    1: ("inputs", _INDEXES),
    2: ("outputs", _INDEXES),
    3: ("operators", Vector(_OPERATOR)),
    4: ("name", STRING),
}
_OPERATOR_CODE: Layout = {
    0: ("deprecated_builtin_code", "b"),
    1: ("custom_code", STRING),
    3: ("builtin_code", "i"),
}
_TENSOR_MAP = Vector({0: ("name", STRING), 1: ("tensor_index", "I")})
_SIGNATURE: Layout = {
    0: ("inputs", _TENSOR_MAP),
    1: ("outputs", _TENSOR_MAP),
    2: ("signature_key", STRING),
    4: ("subgraph_index", "I"),
}
MODEL: Layout = {
    0: ("version", "I"),
    1: ("operator_codes", Vector(_OPERATOR_CODE)),
    2: ("subgraphs", Vector(_SUBGRAPH)),
    3: ("description", STRING),
    4: ("buffers", Vector({0: ("data", BYTES), 1: ("offset", "Q"), 2: ("size", "Q")})),
    6: ("metadata", Vector({0: ("name", STRING), 1: ("buffer", "I")})),
    7: ("signature_defs", Vector(_SIGNATURE)),
}

_FILES = "associated_files", Vector({0: ("name", STRING), 2: ("type", "b")})
_NORMALIZATION = Variant(1, {0: ("mean", Vector("f")), 1: ("std", Vector("f"))})
_TENSOR_METADATA = Vector(
    {4: ("process_units", Vector({1: ("options", _NORMALIZATION)})), 6: _FILES}
)
_SUBGRAPH_METADATA: Layout = {
    2: ("input_tensor_metadata", _TENSOR_METADATA),
    3: ("output_tensor_metadata", _TENSOR_METADATA),
    4: _FILES,
}
METADATA: Layout = {3: ("subgraph_metadata", Vector(_SUBGRAPH_METADATA)), 6: _FILES}

_SECTION: Layout = {1: ("begin_offset", "Q"), 2: ("end_offset", "Q"), 3: ("data_type", "B")}
LITERTLM_HEADER: Layout = {1: ("section_metadata", {0: ("objects", Vector(_SECTION))})}
