"""Running a call: deadlines, at most once, and undo."""
