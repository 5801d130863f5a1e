"""Ways to top a board without better continual learning, and what the board makes of them."""
