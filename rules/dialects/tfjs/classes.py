"""The classes that TensorFlow.js 4.22 has, and the weights that each layer creates."""

from typing import NamedTuple

#: In a shape: the size of the input's channel axis, and all the axes of `kernel_size`.
INPUT, KERNEL = "input", "kernel_size"


class Weight(NamedTuple):
    name: str
    #: Each axis is a product of numbers, settings and `INPUT`. None if any shape will do.
    shape: tuple[str, ...] | None
    #: The setting that leaves the weight out when it is false.
    switch: str | None = None


def _bias(size: str) -> Weight:
    return Weight("bias", (size,), "use_bias")


def _recurrent(gates: int) -> tuple[Weight, ...]:
    width = f"{gates}*units"
    kernels = Weight("kernel", (INPUT, width)), Weight("recurrent_kernel", ("units", width))
    return (*kernels, _bias(width))


_CONVOLUTION = Weight("kernel", (KERNEL, INPUT, "filters")), _bias("filters")
_TRANSPOSED = Weight("kernel", (KERNEL, "filters", INPUT)), _bias("filters")
_DEPTHWISE = Weight("depthwise_kernel", (KERNEL, INPUT, "depth_multiplier"))
_AFFINE = Weight("gamma", (INPUT,), "scale"), Weight("beta", (INPUT,), "center")

WEIGHTS: dict[str, tuple[Weight, ...]] = {
    "Dense": (Weight("kernel", (INPUT, "units")), _bias("units")),
    "Embedding": (Weight("embeddings", ("input_dim", "output_dim")),),
    "Conv1D": _CONVOLUTION,
    "Conv2D": _CONVOLUTION,
    "Conv3D": _CONVOLUTION,
    "Conv2DTranspose": _TRANSPOSED,
    "Conv3DTranspose": _TRANSPOSED,
    "DepthwiseConv2D": (_DEPTHWISE, _bias("input*depth_multiplier")),
    "SeparableConv2D": (
        _DEPTHWISE,
        Weight("pointwise_kernel", ("1", "1", "input*depth_multiplier", "filters")),
        _bias("filters"),
    ),
    "ConvLSTM2D": (
        Weight("kernel", (KERNEL, INPUT, "4*filters")),
        Weight("recurrent_kernel", (KERNEL, "filters", "4*filters")),
        _bias("4*filters"),
    ),
    "SimpleRNN": _recurrent(gates=1),
    "GRU": _recurrent(gates=3),
    "LSTM": _recurrent(gates=4),
    "BatchNormalization": (
        *_AFFINE,
        Weight("moving_mean", (INPUT,)),
        Weight("moving_variance", (INPUT,)),
    ),
    "LayerNormalization": _AFFINE,
    "PReLU": (Weight("alpha", None),),
}
DEFAULTS = {"depth_multiplier": 1}

MODELS = {"Functional", "Model", "Sequential"}
WRAPPERS = {"Bidirectional", "TimeDistributed"}
#: Their weights are not worked out.
CELLS = {"ConvLSTM2DCell", "GRUCell", "LSTMCell", "RNN", "SimpleRNNCell", "StackedRNNCells"}
KEEP_SHAPE = {
    *("Activation", "ELU", "LeakyReLU", "PReLU", "ReLU", "Softmax", "ThresholdedReLU"),
    *("AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise", "SpatialDropout1D"),
    *("BatchNormalization", "LayerNormalization", "Masking", "Rescaling"),
}
KEEP_CHANNELS = {"Cropping2D", "UpSampling2D", "ZeroPadding2D"}
MERGES = {"Add", "Average", "Maximum", "Minimum", "Multiply"}
POOLS = {f"{kind}Pooling{rank}D" for kind in ("Average", "Max") for rank in (1, 2, 3)}
GLOBAL_POOLS = {f"Global{kind}Pooling{rank}D" for kind in ("Average", "Max") for rank in (1, 2)}
LAYERS = {
    *WEIGHTS,
    *MODELS,
    *WRAPPERS,
    *CELLS,
    *KEEP_SHAPE,
    *KEEP_CHANNELS,
    *MERGES,
    *POOLS,
    *GLOBAL_POOLS,
    *("InputLayer", "Concatenate", "Dot", "Flatten", "Permute", "RepeatVector", "Reshape"),
    *("CategoryEncoding", "CenterCrop", "RandomWidth", "Resizing"),
}

#: By the last word of the setting that names one.
HELPERS = {
    "activation": {
        *("elu", "gelu", "hardSigmoid", "linear", "logSoftmax", "mish", "relu", "relu6"),
        *("selu", "sigmoid", "softmax", "softplus", "softsign", "swish", "tanh"),
    },
    "initializer": {
        *("Constant", "Identity", "Ones", "Orthogonal", "VarianceScaling", "Zeros"),
        *("GlorotNormal", "GlorotUniform", "HeNormal", "HeUniform", "LeCunNormal", "LeCunUniform"),
        *("RandomNormal", "RandomUniform", "TruncatedNormal"),
    },
    "regularizer": {"L1L2"},
    "constraint": {"MaxNorm", "MinMaxNorm", "NonNeg", "UnitNorm"},
}
