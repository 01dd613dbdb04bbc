"""Any moment of a vehicle as one bag: what the store has of it, and what its robots can still cut."""
