"""The recorder process: stamps messages, cuts them into windows and writes the spool."""
