"""Asking a person: requests, the card they read, their answers and their grants."""
