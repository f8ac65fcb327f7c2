"""Derives architecture tables from the installed transformers and diffusers."""
