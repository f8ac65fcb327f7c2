"""What `--strict` asks of a folder that is about to ship."""

from qlint.api import Stage, declare_rule

folder_incomplete = declare_rule(
    "folder-incomplete",
    "error",
    """With `--strict`: the folder lacks a file that its model needs in order to load.

    Weights need a config or an adapter config, unless they are a static embedding or the like. A
    config needs weights, in any format. The files that `auto_map`, `modules.json` and
    `tokenizer_files` name must be there. A plain run does not ask, because a repository often holds
    only a part of a model. The hooks report weights whose config the commit deletes or leaves out.

    Options: --strict --payloads auto --ignore check-skipped

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"w": "model-00001-of-00001.safetensors"}}
    Example config.json:
      + {"model_type": "acme"}
    """,
    topic="folder",
    stage=Stage.RELATIONS,
)
