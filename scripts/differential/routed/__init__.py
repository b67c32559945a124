"""Compares a router in front of three changing shards with one Redis."""
