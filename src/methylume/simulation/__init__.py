"""Simulated reads and mixtures."""
