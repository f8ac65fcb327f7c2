"""What users store: configuration files, declared dialects and baselines."""
