"""The verbs of the `smart_recorder` command."""
