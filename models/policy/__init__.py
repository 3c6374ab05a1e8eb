"""What a hospital decides: who is judged by which model, what gives which tier, and when to ring."""
