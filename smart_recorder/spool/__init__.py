"""The rolling store on disk, and the time line on which it is recorded."""
