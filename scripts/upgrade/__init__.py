"""Upgrades a running cluster from the released commit, under load."""
