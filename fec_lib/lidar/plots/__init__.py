"""The LiDAR study's figures: maps, slices, clusters and charts."""
