"""A Hugging Face tokenizer against the model that it ships with."""
