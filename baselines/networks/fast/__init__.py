"""Faster ways to compute exactly what the plain layers do."""
