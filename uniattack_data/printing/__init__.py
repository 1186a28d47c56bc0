"""The summaries that commands end with."""
