"""Which of a server's tools may be served, and as what: the lock file, reviews, shipped metadata and lint."""
