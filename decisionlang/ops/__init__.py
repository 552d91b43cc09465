"""Types, and each operator, function and distribution, for any array library."""
