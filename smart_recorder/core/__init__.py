"""What every layer shares: messages, events, errors, topic names, units, durable files and processes."""
