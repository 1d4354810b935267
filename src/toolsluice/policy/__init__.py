"""The policy file, its rules and the decision. Nothing here does I/O once a policy is loaded."""
