"""Finds the errors that matter in a build or service log. Only `reading` does I/O."""
