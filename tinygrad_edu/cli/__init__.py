"""The `tinygrad-edu` command."""
