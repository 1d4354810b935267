"""Runs commands under bubblewrap on an overlay, and applies what they changed once it has been judged."""
