"""Simulated captures of a presented face."""
