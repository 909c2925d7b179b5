"""`python -m tilecore.selftest`: checks and times the built-in functions on a GPU."""
