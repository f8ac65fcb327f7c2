"""Rules written once over the shared views, and helpers that several dialects use."""
