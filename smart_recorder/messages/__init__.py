"""What is inside a message: definitions, decoding, clouds and images."""
