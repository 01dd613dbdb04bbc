"""The restorer process: follows the spool and writes the output. All its state is on disk."""
