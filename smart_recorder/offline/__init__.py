"""Cuts finished recordings, with the triggers, intervals and writers of the live recorder."""
