"""From a file to its findings: load, examine, sift, fold and locate."""
