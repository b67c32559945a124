"""Stock clients and tools against a real cluster."""
