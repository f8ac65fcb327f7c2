"""With `--deep`: what the payloads hold."""
