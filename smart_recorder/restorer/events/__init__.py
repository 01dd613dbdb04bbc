"""Takes the events of a run into its journal, and lists them."""
