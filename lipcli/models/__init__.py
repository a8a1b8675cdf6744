"""Fitted scikit-learn models, read as feature maps and kernel expansions."""
