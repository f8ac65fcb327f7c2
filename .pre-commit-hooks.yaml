# `verbose` lets warnings be seen when the hook passes. Files are selected by name alone,
# because pre-commit has no type for `.shape`, and qlint leaves other JSON and YAML alone.
# pre-commit passes no deleted file, so both hooks always run, and qlint asks git for those.
- id: qlint
  name: qlint
  description: Check the tensor manifests that a commit touches, or whose neighbours or settings it touches.
  entry: qlint --allow-empty --force-exclude --for-commit --no-default-path
  language: python
  always_run: true
  files: (?i)(\.(json|ya?ml|xml|txt|jinja|shape|net|weights|encodings|safetensors|gguf|mlmodel|mil|dlc|tflite|task|litertlm|onnx([._]data(_\d+)?)?|bin|pth?|ckpt|np[yz])|shard_?\d+(of\d+)?( \(\d+\))?|(tokenizer|spiece)[._]model|(^|/)(\.?qlint|pyproject)\.toml)$
  types: []
  types_or: [file, symlink]
  require_serial: true
  verbose: true

- id: qlint-all
  name: qlint (whole tree)
  description: Check every tensor manifest on every commit.
  entry: qlint --allow-empty --for-commit
  language: python
  always_run: true
  pass_filenames: false
  verbose: true
