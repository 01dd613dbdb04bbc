"""Triggers decide which moments are kept. They take time as an argument, so live and offline they are the same."""
