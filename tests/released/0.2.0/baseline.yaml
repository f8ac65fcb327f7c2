# Findings that qlint accepts. Update it with --write-baseline, which keeps your comments.
version: 1
findings:
  - rule: tensor-shape-mismatch
    file: "gguf/model.gguf"
    subject: "the length of tokenizer.ggml.tokens"
  - rule: scale-count-mismatch
    file: "onnx/model.onnx"
    subject: "dequantize"
  - rule: quant-companion-missing
    file: "safetensors/model.safetensors.index.json"
    subject: "model.layers.0.o_proj.qweight"
  - rule: architecture
    file: "team/acme/model.safetensors"
    subject: "model"
  - rule: tensor-missing
    file: "team/acme/model.safetensors"
    subject: "model.layers.0.self_attn.gate.bias"
  - rule: tensor-missing
    file: "team/acme/model.safetensors"
    subject: "model.layers.0.self_attn.gate.weight"
  - rule: tensor-missing
    file: "team/acme/model.safetensors"
    subject: "model.layers.1.self_attn.gate.bias"
  - rule: tensor-missing
    file: "team/acme/model.safetensors"
    subject: "model.layers.1.self_attn.gate.weight"
  - rule: tensor-shape-mismatch
    file: "team/acme/model.safetensors"
    subject: "model.layers.0.mlp.down_proj.weight"
  - rule: tensor-shape-mismatch
    file: "team/acme/model.safetensors"
    subject: "model.layers.0.mlp.gate_proj.weight"
  - rule: tensor-shape-mismatch
    file: "team/acme/model.safetensors"
    subject: "model.layers.0.mlp.up_proj.weight"
  - rule: tensor-shape-mismatch
    file: "team/acme/model.safetensors"
    subject: "model.layers.0.self_attn.k_proj.weight"
  - rule: tensor-shape-mismatch
    file: "team/acme/model.safetensors"
    subject: "model.layers.0.self_attn.v_proj.weight"
  - rule: tensor-shape-mismatch
    file: "team/acme/model.safetensors"
    subject: "model.layers.1.self_attn.k_proj.weight"
  - rule: tensor-shape-mismatch
    file: "team/acme/model.safetensors"
    subject: "model.layers.1.self_attn.v_proj.weight"
  - rule: io-pair-mismatch
    file: "team/shipped/metadata.yaml"
    subject: "/components/ar1_cl16_2_of_2/outputs/past_key_0_out/quantization_parameters/scale"
  - rule: no-large-float32
    file: "team/shipped/tensor-cache.json"
    subject: "embed.weight"
  - rule: payload-missing
    file: "team/shipped/tensor-cache.json"
    subject: "params_shard_0.bin"
  - rule: schema-violation
    file: "team/shipped/tensor-cache.json"
    subject: ""
  - rule: small-files
    file: "team/shipped/tensor-cache.json"
    subject: "params_shard_0.bin"
