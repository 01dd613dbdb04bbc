"""Apollo's config file, channels and triggers."""
