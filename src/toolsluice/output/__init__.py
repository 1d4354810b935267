"""What leaves the gate: masked, cut to size and framed as data."""
