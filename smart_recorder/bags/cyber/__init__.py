"""Apollo's Cyber record format."""
