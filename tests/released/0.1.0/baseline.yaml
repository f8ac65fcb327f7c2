# Findings that qlint accepts. Update it with --write-baseline, which keeps your comments.
version: 1
findings:
  - rule: kv-pair-missing
    file: "ai-hub/half/metadata.yaml"
    subject: "/components/ar1_cl16_2_of_2/inputs/past_value_0_in"
  - rule: io-pair-mismatch
    file: "ai-hub/pair/metadata.yaml"
    subject: "/components/ar1_cl16_2_of_2/outputs/past_key_0_out/quantization_parameters/scale"
  - rule: scale-invalid
    file: "ai-hub/scale/metadata.yaml"
    subject: "logits"
  - rule: unknown-target
    file: "ai-hub/target/metadata.yaml"
    subject: "/runtime"
  - rule: encoding-layout-mismatch
    file: "aimet/layout/model.encodings"
    subject: "conv.weight"
  - rule: zero-point-out-of-range
    file: "aimet/offset/model.encodings"
    subject: "image"
  - rule: scale-invalid
    file: "aimet/scale/model.encodings"
    subject: "conv.weight"
  - rule: block-not-dividing
    file: "crates/listed/a.crate"
    subject: "/parts/weight/block"
  - rule: crate-name
    file: "crates/listed/a.crate"
    subject: "bais"
  - rule: crate-row
    file: "crates/listed/a.crate"
    subject: "/parts/bais/dims/0"
  - rule: crate-count
    file: "crates/listed/all.crates"
    subject: "count"
  - rule: crate-table
    file: "crates/listed/all.crates"
    subject: "/table/file"
  - rule: crate-damaged
    file: "crates/loose/other.crate"
    subject: ""
  - rule: io-pair-mismatch
    file: "crates/loose/pair.crate"
    subject: "/parts/state_out/step"
  - rule: schema-violation
    file: "crates/loose/schema.crate"
    subject: "/parts/weight"
  - rule: crate-damaged
    file: "crates/loose/short.crate"
    subject: "/parts"
  - rule: unknown-dtype
    file: "crates/loose/triple.crate"
    subject: "/parts/weight/type"
  - rule: crate-unused-name
    file: "crates/unused/crate-info.json"
    subject: "/names/1"
  - rule: crate-unused-name
    file: "crates/unused/crate-info.json"
    subject: "/names/2"
  - rule: op-shape-mismatch
    file: "espresso/channels/model.espresso.shape"
    subject: "scores"
  - rule: blob-missing-shape
    file: "espresso/lost/model.espresso.shape"
    subject: "activated"
  - rule: rank-hides-dimension
    file: "espresso/rank/model.espresso.shape"
    subject: "/layer_shapes/image/_rank"
  - rule: measurement-invalid
    file: "inc-fp8/negative/fp8_hooks_maxabs.json"
    subject: "/Nodes/layers.0.attn.qkv_proj/inputs/0/0/0"
  - rule: probability-range
    file: "inc-fp8/probability/fp8_hooks_maxabs.json"
    subject: "/Nodes/layers.0.attn.matmul_av/inputs/0/0/0"
  - rule: shared-input-mismatch
    file: "inc-fp8/shared/fp8_hooks_maxabs.json"
    subject: "/Nodes/layers.0.mlp.up_proj/inputs/0/0/0"
  - rule: zero-range
    file: "inc-fp8/zero/fp8_hooks_maxabs.json"
    subject: "layers.0.attn.qkv_proj"
  - rule: block-axis-out-of-range
    file: "ledger/a.ledger"
    subject: "d"
  - rule: block-not-dividing
    file: "ledger/a.ledger"
    subject: "b"
  - rule: scale-invalid
    file: "ledger/a.ledger"
    subject: "e"
  - rule: zero-point-out-of-range
    file: "ledger/a.ledger"
    subject: "a"
  - rule: nbytes-mismatch
    file: "ledger/b.ledger"
    subject: "b"
  - rule: block-axis-out-of-range
    file: "mx-dump/axis/tensors.json"
    subject: "/fc.weight/tensor_meta/block_axis"
  - rule: block-not-dividing
    file: "mx-dump/block/tensors.json"
    subject: "/fc.weight/tensor_meta/block_size"
  - rule: op-shape-mismatch
    file: "mx-dump/result/tensors.json"
    subject: "/fc.output/tensor_meta/shape/2"
  - rule: payload-missing
    file: "safetensors/lost/model.safetensors.index.json"
    subject: "model-00002-of-00002.safetensors"
  - rule: nbytes-mismatch
    file: "safetensors/nbytes/model.safetensors"
    subject: "/w/shape/1"
  - rule: total-size-mismatch
    file: "safetensors/total/model.safetensors.index.json"
    subject: "/metadata/total_size"
  - rule: param-count-mismatch
    file: "tensor-cache/count/tensor-cache.json"
    subject: "/metadata/ParamSize"
  - rule: unknown-dtype
    file: "tensor-cache/dtype/tensor-cache.json"
    subject: "model.norm.weight"
  - rule: nbytes-mismatch
    file: "tensor-cache/nbytes/tensor-cache.json"
    subject: "model.layers.0.wo.q_weight"
  - rule: offset-not-contiguous
    file: "tensor-cache/offset/tensor-cache.json"
    subject: "model.layers.0.wo.q_scale"
  - rule: schema-violation
    file: "tensor-cache/schema/tensor-cache.json"
    subject: "params_shard_1.bin"
  - rule: shard-total-mismatch
    file: "tensor-cache/total/tensor-cache.json"
    subject: "params_shard_0.bin"
  - rule: topology-mismatch
    file: "tfjs/constant/model.json"
    subject: "bias"
  - rule: quant-dtype-mismatch
    file: "tfjs/stored/model.json"
    subject: "kernel"
