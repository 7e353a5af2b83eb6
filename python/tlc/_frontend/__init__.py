"""Turns Python functions and values into the text that the compiler reads."""
