"""What the notebooks compare."""
