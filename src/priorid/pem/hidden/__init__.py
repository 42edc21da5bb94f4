"""What all models with a hidden state share."""
