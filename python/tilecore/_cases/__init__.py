"""Calls of the built-in functions, with their references, for the self-test and the benchmark.

They use only functions that NumPy and PyTorch share, so the operands may be of either library.
"""
