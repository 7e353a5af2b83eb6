"""Compiles kernels when they are called, and launches them on the tensors of any framework."""
