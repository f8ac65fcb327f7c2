"""Model formats that qlint does not read. Each such file is a skipped check."""

import os

_SUFFIXES = frozenset(
    """
    .caffemodel .ckpt .dlc .engine .ggml .h5 .hdf5 .hef .keras .litertlm .mlmodel .mlpackage .mnn
    .nemo .ort .param .pb .pdiparams .pdmodel .pdparams .pt .pt2 .pte .pth .ptl .rknn .task
    .tflite .torchscript
    """.split()  # noqa: SIM905 (as a list, it would take a line for each)
)
# Other things have these suffixes too, so the whole name must tell.
_NAMES = frozenset(["flax_model.msgpack", "openvino_model.bin", "pytorch_model.bin"])
#: For ruling most names out quickly.
ENDINGS = (*_SUFFIXES, *_NAMES)


def unread_kind(name: str) -> str | None:
    """The suffix to count a file or a bundle folder under."""
    name = name.lower()
    suffix = os.path.splitext(name)[1]
    return suffix if suffix in _SUFFIXES or name in _NAMES else None
