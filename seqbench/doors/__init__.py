"""The ways in: the harness that calls an agent, Gymnasium, Avalanche and plain PyTorch."""
