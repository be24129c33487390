"""Decoding photos, reading folders of them, and finding copies."""
