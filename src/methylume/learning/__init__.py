"""What every method shares: the training loop, folds, metrics and model folders."""
