"""From a command to executed notebooks and their files."""
