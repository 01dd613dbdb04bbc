"""Takes the raw messages of any topic."""
