"""The two founding studies, written as a user would write them."""
