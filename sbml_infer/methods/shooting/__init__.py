"""Multiple shooting: a fit of short segments that are then pulled together."""
