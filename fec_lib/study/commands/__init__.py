"""The `fec-study` command, with a module for each of its commands."""
