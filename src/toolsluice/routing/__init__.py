"""Which few tools a model is shown. Routing only saves context: the policy decides what may run."""
