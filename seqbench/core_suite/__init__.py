"""Running an agent on the core suite, and setting it beside the stored baselines."""
