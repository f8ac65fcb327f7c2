# Findings that qlint accepts. Update it with --write-baseline, which keeps your comments.
version: 1
findings:
  - rule: quant-shape-mismatch
    file: "devices/coreml/m.mlpackage/Data/com.apple.CoreML/model.mlmodel"
    subject: "w.data"
  - rule: io-pair-mismatch
    file: "devices/litert/model.tflite"
    subject: "logits"
  - rule: label-count-mismatch
    file: "devices/litert/model.tflite"
    subject: "labels.txt"
  - rule: offset-not-contiguous
    file: "devices/openvino/model.xml"
    subject: "fc.weight/scale"
  - rule: chat-template-changed
    file: "dist/model.gguf"
    subject: "default"
  - rule: small-llamas
    file: "dist/model.gguf"
    subject: "model"
  - rule: small-llamas
    file: "dist/model.gguf"
    subject: "model"
  - rule: weight-differs-from-source
    file: "dist/model.gguf"
    subject: "untransformed"
  - rule: checksum-mismatch
    file: "onnx/model.onnx"
    subject: "model.onnx"
  - rule: old-opset
    file: "onnx/model.onnx"
    subject: "model"
  - rule: template-invalid
    file: "source/chat_template.jinja"
    subject: "default"
  - rule: sampling-invalid
    file: "source/generation_config.json"
    subject: "/temperature"
  - rule: storage-compressed
    file: "torch/pytorch_model.bin"
    subject: "storages"
