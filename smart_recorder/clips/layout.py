"""The names of the files and folders in a run."""

CONTINUOUS, CLIPS, EVENTS_FILE, CLIP_FILE = "continuous", "clips", "events.jsonl", "clip.json"
RECEIPT_FILE = "post_process.json"
DELETED_FILE = "deleted.jsonl"  # the events whose clips retention deleted, in the form of events.jsonl
