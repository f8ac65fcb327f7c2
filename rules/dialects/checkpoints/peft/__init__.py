"""A PEFT adapter, read as its loader does, and held against its settings."""
