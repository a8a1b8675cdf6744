"""What every layer shares: errors, the types of keys, random streams and compiled arithmetic."""
