"""Statistics that every question uses: parts, folds, intervals, lags and regressions."""
