"""What can be known of a data set, and refused, before any notebook runs."""
