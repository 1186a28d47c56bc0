"""One file for each detector, which sets `DETECTOR`."""
