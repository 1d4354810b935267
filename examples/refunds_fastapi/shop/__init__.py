"""A shop whose support agent makes refunds through the gate."""
