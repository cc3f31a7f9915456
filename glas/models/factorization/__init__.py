"""Matrix factorization with biases, for ratings."""
