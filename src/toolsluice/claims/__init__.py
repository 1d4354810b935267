"""What really happened in a session, and whether an answer says so."""
