"""The published claims and the statistics that test them, by the ids on which they are judged."""
