"""Logistic regression, the SVM and least squares. `trainers` holds the GLAs."""
