"""Photos in, parts and predictions out."""
