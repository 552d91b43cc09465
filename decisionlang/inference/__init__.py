"""NUTS and optimisers, on plain arrays."""
