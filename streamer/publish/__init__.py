"""Publishing events. A job that only publishes imports this package, so it stays light."""
