"""The door for coding agents. The host runs the tools and shows the prompts; the gate decides and records."""
