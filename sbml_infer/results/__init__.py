"""What users get back."""
