"""The rules of each protocol, and the state machine that plays them."""
