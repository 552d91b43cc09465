"""Syntax tree to graph: names, types, lints, staging and the plan for summing out."""
