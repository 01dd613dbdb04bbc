"""The same messages in another format: pack and unpack."""
