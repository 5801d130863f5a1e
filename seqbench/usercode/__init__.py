"""The user's own code: importing it, and telling one version of it from another."""
