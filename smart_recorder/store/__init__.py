"""The bucket or folder in which robots and desks meet: its layout, and the client that reaches it."""
