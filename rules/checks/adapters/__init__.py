"""LoRA and other adapters, against their settings."""
