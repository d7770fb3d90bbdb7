"""What follows from a result: predictions, intervals, identifiability, sensitivity."""
