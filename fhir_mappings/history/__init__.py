"""The formats of history that `evaluate`, `train` and `replay` read. Serving imports none of this."""
