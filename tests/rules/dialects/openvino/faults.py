"""Single edits of the classifier. A "|" in the new text marks where the finding must lie."""

from tests.rules.dialects.openvino.builder import TEXT, place, replaced

_LAST_EDGE = '<edge from-layer="7" from-port="2" to-layer="8" to-port="0" />'

#: OpenVINO refuses these.
REFUSED = [
    ('size="16"', 'size=|"15"', "E nbytes-mismatch"),
    ('offset="32"', 'offset=|"320"', "E payload-size-mismatch"),
    ('offset="16"', 'offset=|"-16"', "E schema-violation"),
    ('element_type="u4"', 'element_type=|"u5"', "W unknown-dtype"),
    ('from-layer="5"', 'from-layer=|"55"', "E input-undefined"),
    ('to-layer="8"', 'to-layer=|"88"', "E input-undefined"),
    ('from-layer="5" from-port="2"', 'from-layer="5" from-port=|"9"', "E input-undefined"),
    ('layer id="2"', 'layer id=|"3"', "E duplicate-key"),
    ('layer id="3"', 'layer id=|"2"', "E duplicate-key"),
    ('shape="4, 1"', 'shape=|"2, 2"', "E op-shape-mismatch"),
    ('shape="4, 8"', 'shape=|"8, 4"', "E op-shape-mismatch"),
    ('shape="1, 4"', 'shape=|"2, 2"', "E op-shape-mismatch"),
    ('version="11"', 'version=|"7"', "W version-unsupported"),
    ('version="11"', 'version=|"12"', "W version-unsupported"),
    ('<net name="net" version="11">', '|<net name="net">', "E schema-violation"),
    ('type="MatMul"', 'type=|"MatMull"', "W operator-unknown"),
    ('"Add" version="opset1"', '"Add" version=|"opset99"', "N operator-unknown"),
    ('"Add" version="opset1"', '"Add" version=|"extension"', "N operator-unknown"),
    ('element_type="f32"', 'element_type=|"FP32"', "W unknown-dtype"),
    ("</layers>", "</|layer>", "E syntax-error"),
]
#: It loads these without a word.
LOADED = [
    ('offset="16"', 'offset=|"12"', "E offset-not-contiguous"),
    ('offset="16"', 'offset=|"20"', "E offset-not-contiguous"),
    ('offset="0"', 'offset=|"4"', "E offset-not-contiguous"),
    ('offset="32"', 'offset=|"28"', "E offset-not-contiguous"),
    ('size="16"', 'size=|"32"', "E nbytes-mismatch"),
    ('"U4"><dim>4</dim>', '"U4">|<dim>5</dim>', "W value-info-mismatch"),
    (
        '"1" precision="FP32"><dim>4</dim><dim>1',
        '"1" precision="FP32">|<dim>3</dim><dim>1',
        "W value-info-mismatch",
    ),
    ('element_type="u4"', 'element_type=|"i4"', "W value-info-mismatch"),
    ("</net>", "</net>\n|<net/>", "W syntax-error"),
    ('name="sum"', 'name="sum" |name="total"', "W syntax-error"),
]
#: These are as healthy as the model was.
HARMLESS = [
    ('shape="1,8"', 'shape="3,8"'),
    ('shape="1,8"', 'shape="?,8"'),
    ('shape="1,8"', 'shape="1..4,8"'),
    ('shape="1,8"', 'shape="..."'),
    ('version="11"', 'version="10"'),
    ('offset="16"', 'offset="32"'),
    ('name="fc.bias"', 'name="fc.weight"'),
    ('name="sum"', 'name="s&#01;m & &amp; é"'),
    ('type="MatMul"', 'type="Matmul"'),
    ('shape="4, 1"', 'shape="4,1"'),
    ("<?xml", "\ufeff<?xml"),
    ("<?xml", "\n<!-- Licence -- <layers> ----->\n<?xml"),
    ("<net ", "<!-- é -->\n<net "),
    (_LAST_EDGE, _LAST_EDGE.replace('"', "'")),
]


def spoilt(old, new):
    """The text, and the place of its mark."""
    text = replaced(old, new.replace("|", ""))
    return text, place(TEXT[: TEXT.index(old)] + new, text)
