"""Points in, labels out."""
