"""The scripts that generate tables and docs."""
