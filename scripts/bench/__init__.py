"""Measures Slotwise beside Redis and Valkey."""
