"""What a model remembers of its training rows without keeping them."""
