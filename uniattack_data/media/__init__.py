"""The one decoder and the one encoder that every class of sample passes through."""
