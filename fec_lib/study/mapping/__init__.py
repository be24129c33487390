"""The job of `fec-study map`: from tiles to the files that an analyst hands over."""
