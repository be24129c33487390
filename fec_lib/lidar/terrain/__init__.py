"""Finding the bare earth."""
