"""A decoder that onnxruntime-genai can generate with, and its config."""

from tests.rules.dialects.onnx.support import model, tensor

CONFIG = {
    "model": {
        "type": "llama",
        "vocab_size": 6,
        "context_length": 16,
        "bos_token_id": 1,
        "eos_token_id": [5],
        "pad_token_id": 0,
        "decoder": {
            "filename": "model.onnx",
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "head_size": 3,
            "inputs": {"past_key_names": "past_key_values.%d.key"},
            "outputs": {"logits": "logits"},
        },
    },
    "search": {"max_length": 6},
}


def decoder(layers=2, past="past_key_values.%d.%s", present="present.%d.%s"):
    inputs = ["int64[batch, new] input_ids"]
    outputs = ["float[batch, new, 6] logits"]
    nodes = [
        "logits = Gather(embedding, input_ids)",
        "split = Reshape(logits, heads)",
        "fresh = Transpose<perm = [0, 2, 1, 3]>(split)",
    ]
    for each in ((layer, kind) for layer in range(layers) for kind in ("key", "value")):
        inputs.append(f'float[batch, 2, old, 3] "{past % each}"')
        outputs.append(f'float[batch, 2, total, 3] "{present % each}"')
        nodes.append(f'"{present % each}" = Concat<axis = 2>("{past % each}", fresh)')
    tensors = f"{tensor('float', [6, 6], 'embedding')}, int64[4] heads = {{0, 0, 2, 3}}"
    return model(
        f"({', '.join(inputs)}) => ({', '.join(outputs)}) <{tensors}> {{{' '.join(nodes)}}}"
    )
