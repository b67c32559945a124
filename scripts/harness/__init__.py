"""A client and a way to run servers, for the other scripts."""
