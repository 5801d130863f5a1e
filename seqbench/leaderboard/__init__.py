"""Entries, the checks on them, and the boards. docs/leaderboard.md has the rules."""
