"""From bytes to documents, and from paths back to places in the text."""
