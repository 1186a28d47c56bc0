"""Finding, following, aligning, recognising and blending faces."""
