"""The interface of a plan, and the state machine that plays one."""
