"""Where a value came from: the user, trusted data, untrusted output, or nowhere."""
