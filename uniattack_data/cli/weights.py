"""Commands that fetch and verify weights."""
