"""The kinds of response, and how each is read and checked."""
