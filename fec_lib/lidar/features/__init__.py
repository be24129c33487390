"""What is measured about each point."""
