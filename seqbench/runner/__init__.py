"""Finding and identifying an agent, the harness, checkpoints, and the check of the contract."""
