"""Trees, forests and boosting, on one column coder and one tree format."""
