"""Ways to run a task function over many jobs."""
