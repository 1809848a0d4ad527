"""Treadle and its peers, timed in turns. docs/performance.md has the method and the figures."""
