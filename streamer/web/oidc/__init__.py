"""Signing in through an OpenID Connect provider. `settings` and `roles` can be imported without the `web` extra."""
