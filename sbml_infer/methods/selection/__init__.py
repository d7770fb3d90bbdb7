"""What the methods that choose among models share."""
