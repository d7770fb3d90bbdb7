"""Run folders: what they hold, in which formats, and how it is compared and read back."""
