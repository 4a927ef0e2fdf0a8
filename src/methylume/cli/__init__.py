"""Thin commands and the one error handler."""
