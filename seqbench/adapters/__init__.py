"""Connections to other code: Gymnasium environments, torch Datasets, and modules as agents."""
