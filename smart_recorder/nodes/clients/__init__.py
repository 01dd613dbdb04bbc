"""Short-lived nodes, for the verbs that ask a running robot."""
