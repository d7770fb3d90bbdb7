"""The unscented Kalman filter and smoother, for parameters and hidden states together."""
