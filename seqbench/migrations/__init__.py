"""Opening what earlier releases stored. No other code knows about an earlier release.

| release | record format | checkpoint format | `agent.rule` of a baseline |
| --- | --- | --- | --- |
| 0.1 | 1 | 1 | "released" |
| 0.2 | 2 | 2 | "authors", or "released" where it imitated 0.1 |
| 0.3 | 3 | 3 | "0.3" |
"""
