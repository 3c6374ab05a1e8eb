"""A patient's record in the ward's own terms, and what of it was known at a given moment."""
