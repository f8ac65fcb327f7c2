"""The ids under which the engine itself reports: its readers, its validator and its ignores."""

from qlint.api.rules import declare_rule

syntax_error = declare_rule(
    "syntax-error",
    "error",
    """The file does not parse.

    No loader can read it. The message names the cause where it can: truncation, a merge
    conflict marker, a trailing comma or a bad encoding.

    Example shapes.json:
      - {"layer_shapes": {"x": {"n": 1, "k": 3, "h": 8, "w": 8},}}
      + {"layer_shapes": {"x": {"n": 1, "k": 3, "h": 8, "w": 8}}}
    """,
    topic="syntax",
)

input_too_large = declare_rule(
    "input-too-large",
    "error",
    """The file is past one of qlint's limits.

    The limits are 512 MiB (`max-manifest-mib` in the configuration), 200 levels of nesting, 64
    dimensions, integers of 300 digits, 50,000 schema violations, and YAML aliases that expand to
    100 times the file's own nodes. A chat template may have 1 MiB, and a SentencePiece model 32 MiB
    and a million pieces.

    Example metadata.yaml:
      - model_files: &all
      -   net.bin: {inputs: {x: {shape: [1], dtype: uint8}}, outputs: *all}
      + model_files:
      +   net.bin: {inputs: &io {x: {shape: [1], dtype: uint8}}, outputs: *io}
    """,
    topic="syntax",
)

duplicate_key = declare_rule(
    "duplicate-key",
    "error",
    """An object has the same key twice.

    Readers keep one value and drop the other without a word. Overriding a key that came from a
    YAML merge is fine.

    Example shapes.json:
      - {"layer_shapes": {"x": {"n": 1, "k": 3, "k": 4, "h": 8, "w": 8}}}
      + {"layer_shapes": {"x": {"n": 1, "k": 4, "h": 8, "w": 8}}}
    """,
    topic="syntax",
)

schema_violation = declare_rule(
    "schema-violation",
    "error",
    """A key is missing, or a value has the wrong type or range.

    The entry is left out of the other checks until it is mended. `16.0` is no integer in a
    format whose loaders refuse it. The few violations that loaders put up with, such as a
    malformed md5sum, are warnings. In a binary model, the keys are those that its loader needs.

    Example shapes.json:
      - {"layer_shapes": {"x": {"n": 1, "k": "3", "h": 8, "w": 8}}}
      + {"layer_shapes": {"x": {"n": 1, "k": 3, "h": 8, "w": 8}}}
    """,
    topic="syntax",
)

misspelled_key = declare_rule(
    "misspelled-key",
    "warning",
    """An unknown key is close to an optional key that is absent.

    The loader will not see the value. Other unknown keys pass, because formats grow.

    Example shapes.json:
      - {"layer_shapes": {"x": {"n": 1, "k": 3, "h": 8, "w": 8, "rank": 4}}}
      + {"layer_shapes": {"x": {"n": 1, "k": 3, "h": 8, "w": 8, "_rank": 4}}}
    """,
    topic="syntax",
)

byte_order_mark = declare_rule(
    "byte-order-mark",
    "warning",
    """A JSON file has a byte-order mark, or is saved as UTF-16.

    Windows editors and PowerShell save files this way. It is an error where the file's loader is
    known to refuse it, as those of transformers, PEFT and MLC do. qlint still checks the content.

    Example shapes.json:
      - <BOM>{"layer_shapes": {"x": {"n": 1, "k": 3, "h": 8, "w": 8}}}
      + {"layer_shapes": {"x": {"n": 1, "k": 3, "h": 8, "w": 8}}}
    """,
    topic="syntax",
)

yaml_ambiguous_number = declare_rule(
    "yaml-ambiguous-number",
    "note",
    """A number is written so that YAML 1.1 readers take it for a string.

    qlint reads YAML 1.2, where `1e-05` is a number. PyYAML does not. Reported once for a file.

    Example metadata.yaml:
        model_files:
          net.bin:
            inputs: {}
            outputs:
              y:
                dtype: uint8
      -         quantization_parameters: {scale: 1e-05, zero_point: 0}
      +         quantization_parameters: {scale: 1.0e-05, zero_point: 0}
                shape: [1]
    """,
    topic="syntax",
)

lfs_pointer = declare_rule(
    "lfs-pointer",
    "warning",
    """A model or a manifest is itself a pointer of Git LFS or git-annex.

    As checked out, no loader can read it, and qlint could check nothing in it. On the Hub it is an
    error, for a companion too, since the pointer is all that a loader gets.

    Example ndarray-cache.json:
      - <Git LFS pointer to 2048 bytes>
      + {"metadata": {}, "records": []}
    """,
    topic="coverage",
)

model_removed = declare_rule(
    "model-removed",
    "warning",
    """With `--against`: a folder has lost a model.

    Whatever loads it by its path fails, so a model that was moved or renamed counts too. Another
    number of shards does not.

    Options: --against old

    Example old/encoder.json:
        {"layer_shapes": {"x": {"n": 1, "k": 3, "h": 8, "w": 8}}}
    Example old/decoder.json:
        {"layer_shapes": {"y": {"n": 1, "k": 3, "h": 8, "w": 8}}}
    Example encoder.json:
        {"layer_shapes": {"x": {"n": 1, "k": 3, "h": 8, "w": 8}}}
    Example decoder.json:
      + {"layer_shapes": {"y": {"n": 1, "k": 3, "h": 8, "w": 8}}}
    """,
    topic="changes",
)

unused_ignore = declare_rule(
    "unused-ignore",
    "note",
    """An inline ignore comment silences nothing.

    A stale comment would hide the next real fault in its place.

    Example metadata.yaml:
        model_files:
          net.bin:
            inputs: {}
            outputs:
      -       y: {shape: [1, 4], dtype: uint8}  # qlint: ignore[empty-dimension]
      +       y: {shape: [0, 4], dtype: uint8}  # qlint: ignore[empty-dimension]
    """,
    topic="coverage",
)

check_skipped = declare_rule(
    "check-skipped",
    "note",
    """With `--strict`: a check could not run.

    A plain run says so in its summary only. As a finding it lets `--fail-on note` refuse a model
    that was not verified in full, and a baseline or an ignore accept one check at a time.
    A model file in a format that qlint does not read gets one too, and so does a linked folder
    that the walk did not enter.

    Options: --strict

    Example shapes.json:
        {"layer_shapes": {"x": {"n": 1, "k": 3, "h": 8, "w": 8}}}
    Example shapes.net:
      + {"layers": [{"name": "one", "type": "load_constant", "bottom": "", "top": "x"}]}
    """,
    topic="coverage",
)
