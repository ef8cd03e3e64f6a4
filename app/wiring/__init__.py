"""Puts the features together into the application that a process runs."""
