"""Holds the output to its limits, by deleting what is cheapest to lose."""
