"""Reading and writing points, rasters and vectors."""
