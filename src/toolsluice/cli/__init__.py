"""The command line. A command translates; it holds no rule of its own."""
