"""A local index of the events in a store, or in a plain folder of runs."""
