"""Commands that audit a build, report on it and export it."""
