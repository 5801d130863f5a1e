"""Runs the command line as `python -m seqbench`."""

from seqbench.cli import main

main()
