"""k-means: Lloyd's algorithm from a k-means|| start."""
