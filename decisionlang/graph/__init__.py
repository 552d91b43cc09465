"""The typed expression graph, its evaluator, and the factor graph."""
