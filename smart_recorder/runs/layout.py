"""The names of a run, and of the files and folders in it."""

import re

RUN_NAME = re.compile(r"\d{8}T\d{6}Z(-\d+)?")  # as a recorder names it; post_process and users choose other names

CONTINUOUS = "continuous"
CLIPS = "clips"
EVENTS_FILE = "events.jsonl"
RUN_FILE = "run.json"  # its place among the runs, and the clips for which on_clip has failed
DELETED_FILE = "deleted.jsonl"  # the events whose clips retention deleted, in the form of events.jsonl
UPLOADED_FILE = "uploaded.jsonl"  # what has a checked copy in a store
RECEIPT_FILE = "post_process.json"
