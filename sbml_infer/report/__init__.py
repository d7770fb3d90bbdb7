"""Results as figures and HTML."""


def rounded(value: float) -> str:
    """Four digits, or one decimal where that is more: log-likelihoods count by their differences."""
    return f"{value:.1f}" if 1e3 <= abs(value) < 1e6 else f"{value:.4g}"
