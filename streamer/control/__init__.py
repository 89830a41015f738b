"""Every change to a deployment: `apply`, and `Steering`, which the commands, the API and scripts all use."""
