"""What the released commit offered and stored, and tests that it all still works."""
