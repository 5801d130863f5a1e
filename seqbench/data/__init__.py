"""Images and labels: rendered scenes, public data sets and the user's own."""
