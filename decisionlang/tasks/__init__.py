"""What each of a model's methods does, once its spec is compiled."""
