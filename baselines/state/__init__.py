"""Saving and restoring everything that a learner and its mechanisms hold."""
