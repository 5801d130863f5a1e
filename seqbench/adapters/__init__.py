"""Scenarios for other code: Gymnasium environments, Datasets, and modules as agents."""
