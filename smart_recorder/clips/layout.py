"""The names of the files and folders in a run."""

CONTINUOUS, CLIPS, EVENTS_FILE, CLIP_FILE = "continuous", "clips", "events.jsonl", "clip.json"
RECEIPT_FILE = "post_process.json"
SAMPLED_FILE = "sampled.json"  # in a bag that has samples: the seconds between them, by topic
DELETED_FILE = "deleted.jsonl"  # the events whose clips retention deleted, in the form of events.jsonl
UPLOADED_FILE = "uploaded.jsonl"  # what has a checked copy in a store
