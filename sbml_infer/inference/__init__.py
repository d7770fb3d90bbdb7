"""What all algorithms share: the target that they see, their protocol, and their results."""
