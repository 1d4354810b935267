"""What the gate remembers, on SQLite or PostgreSQL."""
