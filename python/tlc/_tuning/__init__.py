"""The search behind `@tlc.autotune`."""
