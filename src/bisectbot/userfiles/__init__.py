"""The user's own files that a workload names. They are only ever read: a run gets copies."""
