"""Writes the parts of the manual that follow from other files: `python -m tools.document [--check]`."""
