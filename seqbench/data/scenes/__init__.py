"""Rendered scenes: their descriptions, and the renderer."""
