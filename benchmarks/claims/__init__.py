"""The published claims, and the statistics that test them."""
