"""What programs and commands use to reach a deployment."""
