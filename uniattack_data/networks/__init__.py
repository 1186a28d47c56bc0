"""The generators' networks, as torch modules that load the published files."""
