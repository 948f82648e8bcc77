"""Array arithmetic that several models share: moments, QR factors, distances and seeds."""
