"""Covariances at many lags, and the memory and rhythms in them."""
