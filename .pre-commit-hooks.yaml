# Choose one of the two hooks: with both, each finding is printed twice. `qlint` suits most.
#
# `verbose` lets warnings be seen when the hook passes. Files are selected by name alone,
# because pre-commit has no type for `.shape`, and qlint leaves other JSON and YAML alone.
# pre-commit passes no deleted file, so both hooks always run, and qlint asks git for those.
- id: qlint
  name: qlint
  description: Check the models whose files or settings a commit touches. Use this hook or qlint-all, not both.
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
  description: Check every model on every commit. Use it in place of the qlint hook, not beside it.
  entry: qlint --allow-empty --for-commit
  language: python
  always_run: true
  pass_filenames: false
  verbose: true
