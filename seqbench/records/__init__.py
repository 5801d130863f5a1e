"""Raw observations of runs, and their file format."""
