"""Sends the same random commands to Slotwise and to Redis, and reports where they differ."""
