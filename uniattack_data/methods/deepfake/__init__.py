"""Methods that replace or alter the face."""
