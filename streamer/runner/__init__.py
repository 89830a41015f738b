"""What a runner is made of. `dispatching` joins the parts."""
