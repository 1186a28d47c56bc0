"""Published weights: finding, verifying and loading them."""
