"""From a photo to a vector for each window."""
