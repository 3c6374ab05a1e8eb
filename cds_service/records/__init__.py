"""A patient's record, as hooks, rounds and `doctor` all read it."""
