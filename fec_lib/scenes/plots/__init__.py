"""Figures of the scene study. Each function returns a matplotlib `Figure` of bounded size, and saves nothing."""
