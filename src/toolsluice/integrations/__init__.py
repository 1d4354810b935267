"""The doors for agent frameworks. Each module needs the extra of its name."""
