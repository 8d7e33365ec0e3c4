"""Graphs, networks and reports as pictures and pages. Nothing here computes a gradient."""
