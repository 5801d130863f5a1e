"""Finding an agent, running it with checkpoints, and checking that it follows the interface."""
