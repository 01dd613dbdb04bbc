"""Raw UDP packets: from a socket into messages, and back to a socket or a capture file."""
