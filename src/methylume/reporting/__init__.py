"""Plots, HTML pages and MultiQC files."""
