"""What any model relies on: importance, dependence, stability and the bootstrap."""
