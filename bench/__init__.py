"""Treadle and its peers, timed in turns. docs/reference/performance.md has the method and the figures."""
