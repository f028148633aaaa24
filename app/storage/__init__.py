"""Uploaded arrays: reading the files that people send, and keeping what was read."""
