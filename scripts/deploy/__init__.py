"""Checks of what is in deploy/, and of the runbooks."""
