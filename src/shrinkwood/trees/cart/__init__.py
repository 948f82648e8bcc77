"""The depth-first grower of single trees and forests, and pruning."""
