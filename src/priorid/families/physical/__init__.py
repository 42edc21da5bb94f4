"""What chains, process models, transfer functions and grey boxes share."""
