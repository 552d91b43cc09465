"""Fits, summaries, storage and plots."""
