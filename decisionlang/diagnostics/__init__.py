"""Convergence and identifiability."""
