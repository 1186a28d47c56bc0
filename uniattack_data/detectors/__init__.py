"""Detectors, and the loop that trains them."""
