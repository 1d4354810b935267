"""What exists: tools, their schemas, and the checks that their arguments pass."""
