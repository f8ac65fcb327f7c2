"""A tokenizer against the model that it ships with."""
