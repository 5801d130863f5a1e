"""Speed benchmarks, run from the checkout."""
