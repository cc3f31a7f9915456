"""The standard aggregates: sums and moments, extremes, sketches, samples and k-means."""
